#pragma once

#include "engine/analysis/prepared_model.h"
#include "engine/platform/output_file.h"

namespace quantscope {

/// What nothing made of a model may replace or hide: all that was read for it, its calibration, and
/// what else in its folder belongs to it, such as the other shards and the tokenizer.
ProtectedFiles protectedFilesOf(const PreparedModel& model);

}  // namespace quantscope
