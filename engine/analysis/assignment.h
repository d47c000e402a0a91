#pragma once

#include <string>
#include <vector>

#include "engine/analysis/prepared_model.h"
#include "engine/analysis/results.h"

namespace quantscope {

Assignment keptAssignment(const TensorInfo& tensor, std::string reason);

/// Gives a tensor `scheme`, or that scheme's fall-back, unless its type or shape rules both out.
Assignment assignScheme(const TensorInfo& tensor, const OptionalScheme& scheme);

/// `actual`, marked as what a tensor gets for `reason` although `wanted` was asked for.
Assignment asFallback(Assignment actual, const Scheme& wanted, std::string reason);

/// What a tensor gets when a rule asks for `scheme`, within the target that the model is prepared
/// for. Throws SchemeError if that cannot hold the scheme.
Assignment assignInTarget(const PreparedModel& model, std::size_t tensor,
                          const OptionalScheme& scheme);

/// Whether they differ at most in how hard the encoder tries, which no reader can tell.
bool storedAlike(OptionalScheme one, OptionalScheme other);

/// On a large matrix that every block divides.
double usualBitsPerWeight(const Scheme& scheme);

/// What a recipe asks for each tensor, as far as the headers tell. Analysis may yet keep a tensor
/// because of its values. Throws SchemeError as assignInTarget does.
std::vector<Assignment> assignSchemes(const PreparedModel& model, const Recipe& recipe);

}  // namespace quantscope
