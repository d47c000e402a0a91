#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "engine/io/input_file.h"

namespace quantscope {

/// Steps through an extent in small pieces, with a buffer. Going beyond the end throws the
/// FileError for a truncated `file`.
class ByteReader {
 public:
  ByteReader(Extent bytes, std::filesystem::path file);
  explicit ByteReader(const std::shared_ptr<const InputFile>& file)
      : ByteReader({file, 0, file->size()}, file->path()) {}

  const std::filesystem::path& file() const { return file_; }
  std::int64_t position() const { return position_; }
  std::int64_t remaining() const { return bytes_.size - position_; }

  void seek(std::int64_t position);

  /// The next `count` bytes, or all that are left, without moving. Valid until the next call.
  std::string_view peek(std::int64_t count);

  /// Exactly `count` bytes. Valid until the next call.
  std::string_view take(std::int64_t count);

  /// A little-endian number.
  template <typename Number>
  Number number() {
    std::array<char, sizeof(Number)> bytes{};
    take(bytes.size()).copy(bytes.data(), bytes.size());
    return std::bit_cast<Number>(bytes);
  }

  /// Passes over `count` bytes without reading them, and says where they lie.
  Extent skip(std::int64_t count);

  /// Throws unless `count` more bytes follow.
  void require(std::int64_t count) const;

 private:
  Extent bytes_;
  std::filesystem::path file_;
  std::int64_t position_ = 0;
  std::int64_t bufferStart_ = 0;
  std::string buffer_;
};

}  // namespace quantscope
