#include "engine/io/byte_reader.h"

#include <algorithm>
#include <utility>

#include "engine/errors.h"

namespace quantscope {
namespace {

// The buffer grows while reading goes straight on, and is small again after a jump.
constexpr std::int64_t kLeastFill = 4096;
constexpr std::int64_t kMostFill = 262'144;

}  // namespace

ByteReader::ByteReader(Extent bytes, std::filesystem::path file)
    : bytes_(std::move(bytes)), file_(std::move(file)) {}

void ByteReader::require(std::int64_t count) const {
  if (count < 0 || count > remaining()) {
    throw FileError(file_,
                    "is truncated or damaged: it ends in the middle of a record; download or copy "
                    "it again");
  }
}

void ByteReader::seek(std::int64_t position) {
  position_ = 0;
  require(position);
  position_ = position;
}

std::string_view ByteReader::peek(std::int64_t count) {
  count = std::min(count, remaining());
  const std::int64_t bufferEnd = bufferStart_ + std::ssize(buffer_);
  if (position_ < bufferStart_ || position_ + count > bufferEnd) {
    const bool straightOn = position_ >= bufferStart_ && position_ <= bufferEnd;
    const std::int64_t fill =
        std::clamp(straightOn ? 2 * std::ssize(buffer_) : 0, kLeastFill, kMostFill);
    std::string next(static_cast<std::size_t>(std::min(std::max(fill, count), remaining())), '\0');
    // What is at hand is not asked for again, since a compressed source is slow to go back.
    const std::size_t kept =
        straightOn ? buffer_.copy(next.data(), next.size(), position_ - bufferStart_) : 0;
    bytes_.read(position_ + static_cast<std::int64_t>(kept),
                std::as_writable_bytes(std::span(next)).subspan(kept));
    buffer_ = std::move(next);
    bufferStart_ = position_;
  }
  return {buffer_.data() + (position_ - bufferStart_), static_cast<std::size_t>(count)};
}

std::string_view ByteReader::take(std::int64_t count) {
  require(count);
  const std::string_view taken = peek(count);
  position_ += count;
  return taken;
}

Extent ByteReader::skip(std::int64_t count) {
  require(count);
  position_ += count;
  return {bytes_.source, bytes_.offset + position_ - count, count};
}

}  // namespace quantscope
