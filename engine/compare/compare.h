#pragma once

#include "engine/analysis/prepared_model.h"
#include "engine/task.h"

namespace quantscope {

/// The tensors of `original` that `other` has too, turned as `other` stores them, with FixedResults
/// that measure the one against the other. Of `calibration` the target does not count. Throws
/// FileError, as when no tensor matches, or Cancelled.
ModelPointer compareModels(const ModelPointer& original, const ModelPointer& other,
                           const Preparation& calibration, Task& task);

}  // namespace quantscope
