#pragma once

#include "kernels/cuda/launch.h"
#include "kernels/feedback_solver.h"

namespace quantscope::cuda {

class Algebra;

void launchLattice(Measures measures, const SchemeConstants& constants, const Launch& launch,
                   cudaStream_t stream);
void launchLatticeDecode(const SchemeConstants& constants, const Launch& launch,
                         cudaStream_t stream);

std::unique_ptr<FeedbackSolver> makeLatticeSolver(std::shared_ptr<Algebra> algebra, int span);

}  // namespace quantscope::cuda
