#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/io/byte_source.h"

namespace quantscope {

/// A file that goes with a model's weights.
struct Companion {
  std::string name;  ///< Within the folder.
  Extent bytes;
  std::optional<std::filesystem::perms> permissions;  ///< The source's. None for a file of ours.
};

/// As "LICENSE", "Notice.txt" or "LICENSE-MODEL.md", but not "license_key.txt".
bool isLicenceName(const std::string& fileName);

/// Whether a loader reads a file of this name, config.json too, or it is a licence.
bool isCompanionName(const std::string& fileName);

/// Whether this subfolder of a model's folder holds files of the model.
bool isCompanionFolder(const std::filesystem::path& folder, const std::string& name);

/// One file of a folder, as it is. Throws FileError.
Companion companionAt(const std::filesystem::path& folder, const std::string& name);

/// The config at `source` with the text `json`, less its absolute paths.
Companion configCompanion(const std::filesystem::path& source, const std::string& json);

/// What an export copies from beside `weights`, by name: the files that loaders read but for
/// config.json itself, the licences, and the Python modules that the configs name. What is left out
/// or changed is added to `notices`. Throws FileError, also if a file that the model needs is a
/// link to somewhere else.
std::vector<Companion> companionsOf(const std::filesystem::path& weights,
                                    std::vector<std::string>& notices);

}  // namespace quantscope
