#pragma once

#include <filesystem>
#include <string_view>

#include "engine/model/contents.h"

namespace quantscope {

/// Reads a file of weights or a shard index, and joins what is quantized. Throws FileError.
Contents readModelFile(const std::filesystem::path& path);

/// Finds the model in a folder and reads it. Throws FileError if there is none, or no clear one.
Contents readModelFolder(const std::filesystem::path& folder);

/// Whether libraries give the weights of every model this name, as with "pytorch_model.bin".
bool isUsualModelName(std::string_view fileName);

}  // namespace quantscope
