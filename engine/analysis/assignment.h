#pragma once

#include <string>
#include <vector>

#include "engine/analysis/results.h"
#include "engine/model/model.h"

namespace quantscope {

Assignment keptAssignment(const TensorInfo& tensor, std::string reason);

/// Gives a tensor `scheme`, or that scheme's fall-back, unless its type or shape rules both out.
Assignment assignScheme(const TensorInfo& tensor, const Choice& scheme);

/// What a recipe asks for each tensor, as far as the headers tell. Analysis may yet keep a tensor
/// because of its values.
std::vector<Assignment> assignSchemes(const Model& model, const Recipe& recipe);

}  // namespace quantscope
