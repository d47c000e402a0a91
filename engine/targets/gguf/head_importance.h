#pragma once

#include <cstddef>
#include <vector>

#include "engine/analysis/prepared_model.h"

namespace quantscope::gguf {

/// The mean squares of the head's inputs, as the gains and biases of the final norm suggest them. A
/// few can be hundreds of times the rest, and their errors go straight into the logits. Empty for
/// any other tensor. Throws FileError.
std::vector<float> headImportance(const PreparedModel& model, std::size_t tensor);

}  // namespace quantscope::gguf
