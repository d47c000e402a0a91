#pragma once

#include "engine/io/protected_files.h"
#include "engine/model/model.h"

namespace quantscope {

/// What nothing made of a model may replace or hide: all that was read for it, its calibration, and
/// what else in its folder belongs to it, such as the other shards and the tokenizer.
ProtectedFiles protectedFilesOf(const Model& model);

}  // namespace quantscope
