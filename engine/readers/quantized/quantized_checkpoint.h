#pragma once

#include <filesystem>

#include "engine/model/contents.h"

namespace quantscope {

/// Joins the codes and scales of FP8, bitsandbytes and compressed-tensors checkpoints into the
/// weights that they stand for. Codes that cannot be decoded stay as they are, with a note.
/// `folder` is where the model's config.json would be.
void joinQuantizedWeights(Contents& contents, const std::filesystem::path& folder);

}  // namespace quantscope
