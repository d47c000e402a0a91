#pragma once

#include <optional>

#include "engine/refine/refinement.h"

namespace quantscope {

/// Multiplies the scales of the refined tensors by the factors that the runner finds, by gradient
/// descent on the whole model's divergence. The codes stay. It gives a result for each tensor, or
/// nothing if no scale can be tuned. The RefinedStore keeps them for this very recipe.
std::optional<std::vector<ResultPointer>> tuneScales(Runner& runner, const ModelPointer& model,
                                                     const Refinement& refinement,
                                                     Quantizer& quantizer, Task& task);

/// Keeps what the measurement said of those scales, for `withStoredScales`.
void noteTuning(const Refinement& refinement, bool isBetter);

/// The refinement's results, with tuned scales if the store has some that were found to be better.
std::vector<ResultPointer> withStoredScales(const ModelPointer& model, const Refinement& refinement,
                                            Quantizer& quantizer, Task& task);

}  // namespace quantscope
