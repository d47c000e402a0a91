#pragma once

#include "kernels/families/lattice/lattice.h"
#include "kernels/feedback_solver.h"

namespace quantscope {

class CpuAlgebra;
struct LatticePass;

/// Runs sweepLatticeBatch on one row.
using LatticeBatchSweep = Losses (*)(LatticeKind kind, const LatticePass& pass, std::int64_t row,
                                     int begin);

/// Without vectors, and with the same results as any other on a CPU.
Losses sweepLatticeBatchPlainly(LatticeKind kind, const LatticePass& pass, std::int64_t row,
                                int begin);

std::unique_ptr<FeedbackSolver> makeCpuLatticeSolver(std::shared_ptr<CpuAlgebra> algebra, int span,
                                                     LatticeBatchSweep sweep);

}  // namespace quantscope
