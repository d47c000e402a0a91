#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "engine/io/byte_source.h"

namespace quantscope {

/// A regular file as it was when opened. Reading it after it has changed is an error.
///
/// It holds a descriptor only during a read, so a model may have any number of shards. It maps
/// nothing, so a file that shrinks cannot crash the program.
class InputFile : public ByteSource {
 public:
  /// Throws FileError.
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  std::int64_t size() const { return stamp_.size; }

  void read(std::int64_t offset, std::span<std::byte> out) const override;

  /// Up to `length` bytes from `offset` on; fewer at the end of the file.
  std::string peek(std::int64_t offset, std::int64_t length) const;

  /// Throws the FileError for a truncated file unless it has at least `bytes`.
  void requireSize(std::int64_t bytes) const;

 private:
  struct Stamp {
    std::uint64_t inode = 0;
    std::int64_t size = 0;
    std::int64_t modifiedSeconds = 0;
    std::int64_t modifiedNanoseconds = 0;
    // The time of modification can be set back, as `cp -p` and rsync do. That of change cannot.
    std::int64_t changedSeconds = 0;
    std::int64_t changedNanoseconds = 0;
    bool operator==(const Stamp&) const = default;
  };

  Stamp stampOf(int descriptor) const;

  std::filesystem::path path_;
  std::filesystem::path resolved_;  ///< Holds when the working folder or a link changes.
  Stamp stamp_;
};

}  // namespace quantscope
