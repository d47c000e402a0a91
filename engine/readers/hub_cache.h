#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace quantscope {

/// A model on the Hugging Face Hub.
struct HubName {
  std::string repository;  ///< "org/name".
  std::string within;      ///< A file or a folder in it, or empty.
};

/// What `path` names if it can only be a repository or a part of one, whether cached or not.
std::optional<HubName> hubNameOf(const std::filesystem::path& path);

/// What `path` stands for: itself if it exists, or else the snapshot of `org/name` in the Hugging
/// Face cache, or `org/name/FILE` within it. Throws FileError, with the command that downloads it,
/// for what can only be a repository and is not there.
std::filesystem::path resolveModelPath(const std::filesystem::path& path);

/// "org/name" for a snapshot folder in the cache, and empty for any other.
std::string repositoryOf(const std::filesystem::path& snapshot);

/// Where huggingface_hub keeps its token, and its downloads.
std::filesystem::path hubHome();
std::filesystem::path hubCacheFolder();

/// The folder that "org/name" has in the cache, or is to get.
std::filesystem::path cacheFolderOf(const std::string& repository);

/// The snapshot to which refs/main leads in such a folder.
std::optional<std::filesystem::path> mainSnapshotOf(const std::filesystem::path& folder);

/// The snapshot that opens by name, of each repository that has one.
std::vector<std::filesystem::path> cachedSnapshots();

}  // namespace quantscope
