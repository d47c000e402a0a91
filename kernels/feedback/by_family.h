#pragma once

#include "kernels/feedback_solver.h"

namespace quantscope {

/// A solver for some of the schemes.
struct FamilySolver {
  bool (*takes)(const Scheme& scheme);
  std::unique_ptr<FeedbackSolver> solver;
};

/// Hands each tensor to the solver that takes its scheme. The first tells whether a Hessian has a
/// factor. Any solver factors it anew before it follows another, so they can share their memory.
std::unique_ptr<FeedbackSolver> makeSolverByFamily(std::vector<FamilySolver> solvers);

}  // namespace quantscope
