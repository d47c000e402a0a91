#pragma once

#include <filesystem>
#include <string_view>

#include <set>
#include <string>
#include "engine/model/contents.h"

namespace quantscope {

/// Reads a file of weights or a shard index, joins what is quantized, and merges the adapter of
/// a model that has one. Throws FileError.
Contents readModelFile(const std::filesystem::path& path);

/// Finds the model in a folder and reads it. Throws FileError if there is none, or no clear one.
Contents readModelFolder(const std::filesystem::path& folder);

/// The equally good models among a folder's `files`, each by its index, first shard or one file.
std::set<std::string> modelsAmong(std::set<std::string> files);

/// The model among a folder's `files` that a further file named `added` would be taken for instead,
/// or nothing.
std::string modelHiddenBy(const std::string& added, std::set<std::string> files);

}  // namespace quantscope
