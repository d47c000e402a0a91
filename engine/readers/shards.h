#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "engine/model/contents.h"

namespace quantscope {

/// The path of a file that `owner` names, such as a shard. Throws FileError if the name leads out
/// of the owner's folder. Links within the folder, as a Hugging Face cache has, may lead anywhere.
std::filesystem::path companionPath(const std::filesystem::path& owner, const std::string& name);

/// Joins files of any one format. `owner` is the index or folder to blame for a missing one.
Contents readShards(const std::filesystem::path& owner,
                    std::span<const std::filesystem::path> shards);

/// Reads the shards that an index of Hugging Face or Keras lists. Throws FileError.
Contents readShardIndex(const std::filesystem::path& index);

}  // namespace quantscope
