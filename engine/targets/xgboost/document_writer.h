#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/io/input_file.h"
#include "engine/platform/output_file.h"
#include "engine/task.h"

namespace quantscope {

/// Writes the model in `file` as JSON or UBJSON, with `weights`, which are finite, at `places`. The
/// size does not depend on them. `places` is as xgboostWeightPlaces gives it, or empty.
void transcribeXgboost(const std::shared_ptr<const InputFile>& file, bool binary,
                       const std::vector<bool>& places, std::span<const float> weights, Task& task,
                       const ByteSink& sink);

}  // namespace quantscope
