#pragma once

#include <cstddef>
#include <vector>

#include "engine/analysis/prepared_model.h"

namespace quantscope::gguf {

/// max(γ² + β², their median) for each of the head's inputs, from the final norm's gains and
/// biases. A few can be hundreds of times the rest, and their errors go straight into the logits.
/// Empty for any other tensor. Throws FileError.
std::vector<float> importanceFromFinalNorm(const PreparedModel& model, std::size_t tensor);

}  // namespace quantscope::gguf
