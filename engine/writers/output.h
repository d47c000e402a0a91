#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "engine/platform/output_file.h"
#include "engine/writers/output_folder.h"

namespace quantscope {

/// The file or folder of an export, which appears whole or not at all. Members throw FileError.
class Output {
 public:
  /// Refuses at once what OutputFile or OutputFolder does.
  Output(std::filesystem::path path, bool isFolder, bool replace, ProtectedFiles inputs) {
    if (isFolder) {
      folder_.emplace(std::move(path), replace, std::move(inputs));
    } else {
      file_.emplace(std::move(path), replace, std::move(inputs));
    }
  }

  /// A single file finds this out when it reserves its size.
  void requireRoom(std::int64_t bytes) const {
    if (folder_) folder_->requireRoom(bytes);
  }

  /// Starts a file of the folder, which is valid until the next starts. With no name, the one file.
  OutputFile& file(const std::string& name = {}) { return folder_ ? folder_->file(name) : *file_; }

  /// Of a file of the folder that is written.
  std::uint32_t checksumOf(const std::string& name, Task& task) {
    return folder_->checksumOf(name, task);
  }

  bool isFolder() const { return folder_.has_value(); }

  /// Where the folder can be read before it is committed.
  const std::filesystem::path& finishedFolder() { return folder_->finished(); }

  void commit() { folder_ ? folder_->commit() : file_->commit(); }

 private:
  std::optional<OutputFile> file_;
  std::optional<OutputFolder> folder_;
};

}  // namespace quantscope
