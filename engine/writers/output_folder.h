#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "engine/platform/output_file.h"
#include "engine/task.h"

namespace quantscope {

/// A folder that appears under its name whole or not at all. Until `commit` it has a hidden name
/// beside that. Every member throws FileError.
class OutputFolder {
 public:
  /// Refuses at once a path that cannot be written or holds one of `inputs`. What exists there must
  /// be an empty folder or, with `replace`, an earlier export that is as it was written.
  OutputFolder(std::filesystem::path path, bool replace, ProtectedFiles inputs);
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  /// Refuses if the disk lacks that much room, so that it shows before the work.
  void requireRoom(std::int64_t bytes) const;

  /// Finishes the file before, and starts the next. `name` may lie in a folder of its own.
  OutputFile& file(const std::string& name);

  /// Finishes the file before, and reads one that is written. Also throws Cancelled.
  std::uint32_t checksumOf(const std::string& name, Task& task);

  /// Finishes the last file, and gives the hidden name.
  const std::filesystem::path& finished();

  void commit();

 private:
  /// Returns whether an earlier export is there to be replaced.
  bool checkTarget() const;
  void create();
  void finishFile();
  void replaceExport();
  [[noreturn]] void fail(int error) const;

  std::filesystem::path shownAs_;
  std::filesystem::path path_;  ///< Absolute, and without links.
  bool replace_;
  ProtectedFiles inputs_;
  std::filesystem::path partial_;  ///< Empty unless there is such a folder to remove.
  Descriptor lock_;
  std::optional<OutputFile> file_;
};

}  // namespace quantscope
