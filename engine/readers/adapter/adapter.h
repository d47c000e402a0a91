#pragma once

#include <filesystem>

#include "engine/model/contents.h"

namespace quantscope {

/// Merges the PEFT adapter in `folder` into `base`, since transformers applies it to the model of
/// that folder, and adds a notice. Throws FileError for one that cannot be merged.
void mergeAdapterIn(const std::filesystem::path& folder, Contents& base);

}  // namespace quantscope
