#pragma once

#include "kernels/feedback/group_search.h"
#include "kernels/feedback/lattice_solver.h"

namespace quantscope {

/// The inner loops that gain by wider vectors.
struct SweepLoops {
  LatticeBatchSweep sweepLattice;
  GroupSearch (*groupSearch)(int span, Coding coding);
};

std::unique_ptr<FeedbackSolver> makeCpuSolver(const SweepLoops& loops);

}  // namespace quantscope
