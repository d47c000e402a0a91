#pragma once

#include <string>

#include "engine/architecture/model_config.h"

/// What mlx-lm runs as transformers does. `./run interop int_folders` tries each family.
namespace quantscope {

/// Whether it has the model's class, under the names that an export gives its layers.
bool isKnownToMlxLm(const ModelConfig& config);

/// Where it would run another model than the config describes, as "ignores the sliding window".
/// Empty if nowhere.
std::string mlxLmDepartureFrom(const ModelConfig& config);

}  // namespace quantscope
