#pragma once

#include <span>
#include <vector>

#include "engine/analysis/quantizer.h"
#include "engine/inspect/findings.h"

namespace quantscope {

/// Tries a few schemes that the model's target holds on the tensor of each finding, and gives it
/// the one that takes the most loss off for its bytes. The findings are then ranked by that, after
/// any of lost values. One that is only about error goes if nothing would gain much there.
/// `results` are those of `recipe`. Throws as the Quantizer does.
std::vector<Finding> withRemedies(std::vector<Finding> findings, const ModelPointer& model,
                                  const Recipe& recipe, std::span<const ResultPointer> results,
                                  Quantizer& quantizer, Task& task);

}  // namespace quantscope
