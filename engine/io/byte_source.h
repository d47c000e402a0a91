#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

namespace quantscope {

/// Bytes by offset and length: a file, memory, or something computed from either.
/// Any thread may read.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  /// Fills all of `out`. Throws FileError.
  virtual void read(std::int64_t offset, std::span<std::byte> out) const = 0;
};

/// Consecutive bytes of a source.
struct Extent {
  std::shared_ptr<const ByteSource> source;
  std::int64_t offset = 0;
  std::int64_t size = 0;

  /// `from` counts from the start of the extent.
  void read(std::int64_t from, std::span<std::byte> out) const {
    if (from < 0 || from > size || std::ssize(out) > size - from) {
      throw std::out_of_range("read beyond the end of a tensor");
    }
    if (!out.empty()) source->read(offset + from, out);
  }

  std::string text() const {
    std::string all(static_cast<std::size_t>(size), '\0');
    read(0, std::as_writable_bytes(std::span(all)));
    return all;
  }
};

}  // namespace quantscope
