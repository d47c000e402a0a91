#pragma once

#include "engine/model/contents.h"
#include "engine/task.h"

namespace quantscope {

/// Gives tensors their Calibration from the files in `heading.preparation`, and adds notices to
/// `heading` that name those left without. Throws FileError or Cancelled.
void calibrate(Catalogue& heading, Contents& contents, Task& task);

}  // namespace quantscope
