#pragma once

#include "kernels/families/lattice/lattice_type.h"
#include "kernels/feedback_solver.h"

namespace quantscope {
struct LatticePass;
}

namespace quantscope::simd {

/// The lattice family's own code for one type, compiled for one instruction set.
struct LatticeLoops {
  ScaleStatus (*encode)(const float* weights, const float* importances, std::byte* record);
  void (*decode)(const std::byte* record, float* values);
};

/// These two use the best instruction set that this processor has.
LatticeLoops latticeLoopsOf(LatticeKind kind);
Losses sweepLatticeBatchInVectors(LatticeKind kind, const LatticePass& pass, std::int64_t row,
                                  int begin);

}  // namespace quantscope::simd
