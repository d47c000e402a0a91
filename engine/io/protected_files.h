#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace quantscope {

/// What no output may replace or hide.
struct ProtectedFiles {
  std::vector<std::filesystem::path> files;  ///< Under any name that leads to them.

  /// Why something new at this path would change the model, or nothing. May be null.
  std::function<std::string(const std::filesystem::path&)> objection;
};

/// Throws FileError if a file at `path` would replace or hide one of them.
void requireUnprotected(const std::filesystem::path& path, const ProtectedFiles& inputs);

}  // namespace quantscope
