#pragma once

#include <filesystem>
#include <string>

namespace quantscope {

/// What `path` stands for: itself if it exists, or else the snapshot of `org/name` in the Hugging
/// Face cache, or `org/name/FILE` within it. Throws FileError, with the command that downloads it,
/// for what can only be a repository and is not there.
std::filesystem::path resolveModelPath(const std::filesystem::path& path);

/// "org/name" for a snapshot folder in the cache, and empty for any other.
std::string repositoryOf(const std::filesystem::path& snapshot);

}  // namespace quantscope
