#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

namespace quantscope {

/// How well a calibration file fits a model, to tell the user.
struct Coverage {
  /// A name, and what is wrong with it if that needs saying, as "512 values for 576 inputs".
  using Item = std::pair<std::string, std::string>;

  bool anyMatch = false;
  std::vector<Item> missing;  ///< Tensors that have no entry.
  std::vector<Item> misfits;  ///< Tensors whose entries do not fit them.
  std::vector<Item> unused;   ///< Entries that have no tensor.

  /// Throws FileError if no tensor got anything from the file.
  void report(const std::filesystem::path& path, std::vector<std::string>& notices) const;
};

}  // namespace quantscope
