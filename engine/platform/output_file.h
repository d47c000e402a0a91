#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/platform/file.h"

namespace quantscope {

class WriteBehind;

using ByteSink = std::function<void(std::span<const std::byte>)>;

/// What no output may replace or hide.
struct ProtectedFiles {
  std::vector<std::filesystem::path> files;  ///< Under any name that leads to them.

  /// Why something new at this path would change the model, or nothing. May be null.
  std::function<std::string(const std::filesystem::path&)> objection;
};

/// Throws FileError if a file at `path` would replace or hide one of them.
void requireUnprotected(const std::filesystem::path& path, const ProtectedFiles& inputs);

/// A file that appears under its name whole or not at all. Until `commit` it has no name, or a
/// temporary one where the file system cannot do that. Every member throws FileError.
class OutputFile {
 public:
  /// Refuses at once a path that cannot be written, that `inputs` rule out, or that exists
  /// while `replace` is false. A failure to write names `shownAs`, if that is given.
  OutputFile(std::filesystem::path path, bool replace, ProtectedFiles inputs,
             std::filesystem::path shownAs = {});
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  /// In place of those that a new file gets.
  void setPermissions(std::filesystem::perms permissions);

  /// Sets the size and claims the space, so that a full disk shows before the work.
  void reserve(std::int64_t bytes);

  void write(std::int64_t offset, std::span<const std::byte> bytes);

  /// Writes what it is given one piece after another, from `offset` on.
  ByteSink writerAt(std::int64_t offset);

  /// Where a child process can open the file to write it, until `commit`.
  std::filesystem::path pathForChild() const;

  /// Syncs the file and gives it its name.
  void commit();

 private:
  void checkTarget() const;
  void create();
  void takeName();
  [[noreturn]] void fail(int error) const;

  std::filesystem::path path_;
  std::filesystem::path shownAs_;
  std::filesystem::path folder_;
  bool replace_;
  ProtectedFiles inputs_;
  std::filesystem::path temporary_;  ///< Empty unless there is such a name to remove.
  Descriptor file_;
  std::unique_ptr<WriteBehind> behind_;  ///< Made for the first large write.
  std::int64_t size_ = 0;
};

}  // namespace quantscope
