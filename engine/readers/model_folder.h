#pragma once

#include <filesystem>

#include "engine/model/contents.h"

namespace quantscope {

/// Finds the model in a folder and reads it. Throws FileError if there is none, or no clear one.
Contents readModelFolder(const std::filesystem::path& folder);

}  // namespace quantscope
