#pragma once

#include <memory>

#include "engine/analysis/prepared_model.h"
#include "engine/task.h"

namespace quantscope {

/// The model as the target stores it, aligned and with each tensor's calibration. Its analysis
/// gives the error of the very bytes that an export writes, once alignedFor has seen the recipe.
/// `model` may itself be prepared, for anything.
/// Throws FileError or Cancelled.
ModelPointer prepare(const ModelPointer& model, const Preparation& preparation, Task& task);

}  // namespace quantscope
