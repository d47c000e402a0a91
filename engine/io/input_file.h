#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "engine/io/byte_source.h"
#include "engine/platform/file.h"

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
  std::int64_t size() const { return status_.size; }

  void read(std::int64_t offset, std::span<std::byte> out) const override;

  /// Up to `length` bytes from `offset` on; fewer at the end of the file.
  std::string peek(std::int64_t offset, std::int64_t length) const;

  /// Throws the FileError for a truncated file unless it has at least `bytes`.
  void requireSize(std::int64_t bytes) const;

 private:
  FileStatus regularStatusOf(const Descriptor& file) const;

  std::filesystem::path path_;
  std::filesystem::path resolved_;  ///< Holds when the working folder or a link changes.
  FileStatus status_;
};

}  // namespace quantscope
