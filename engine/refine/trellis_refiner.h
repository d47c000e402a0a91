#pragma once

#include "engine/analysis/meters/calibrated_sums.h"
#include "engine/refine/tensor_refiner.h"

// TensorRefiner's work for a trellis, whose scales change with its codes, and whose rows are
// encoded by 128.

namespace quantscope {

/// As TensorRefiner::sweep. The experts of a stack share the inputs' scales, and so keep them.
Losses sweepTrellis(Quantizer& quantizer, const ModelPointer& model, const Hessian& hessian,
                    Damping damping, const TensorResult& start, std::int64_t expert, Planes& planes,
                    Task& task);

/// The errors of what `planes` decode to. It adds them to `sums` too.
Statistics measureTrellis(Quantizer& quantizer, const ModelPointer& model,
                          const TensorResult& start, const Planes& planes, CalibratedSums& sums,
                          Task& task);

}  // namespace quantscope
