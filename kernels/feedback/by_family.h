#pragma once

#include "kernels/feedback_solver.h"

namespace quantscope {

/// A solver for some of the schemes.
struct FamilySolver {
  bool isForLattices = false;
  int span = 1;  ///< The columns that it keeps together.
  std::unique_ptr<FeedbackSolver> solver;
};

/// Hands each tensor to the solver that takes its scheme. The first whose span divides a Hessian
/// tells whether that has a factor, so put the commonest first. Any solver factors it anew before
/// it follows another, so they can share their memory.
std::unique_ptr<FeedbackSolver> makeSolverByFamily(std::vector<FamilySolver> solvers);

}  // namespace quantscope
