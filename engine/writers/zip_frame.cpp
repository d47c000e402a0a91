// libzip writes through a file of its own, and tells the size only afterwards.

#include "engine/writers/zip_frame.h"

#include <zlib.h>

#include <stdexcept>
#include <utility>

namespace quantscope {
namespace {

constexpr std::int64_t kSeeZip64 = 0xFFFFFFFF;
constexpr int kPlainVersion = 20;
constexpr int kZip64Version = 45;

/// Appends little-endian numbers of `width` bytes.
void put(std::string& bytes, int width, std::initializer_list<std::int64_t> numbers) {
  for (const std::int64_t number : numbers) {
    for (int i = 0; i < width; ++i) bytes += static_cast<char>(number >> (8 * i));
  }
}

}  // namespace

ZipFrame::ZipFrame(std::vector<Member> members, std::int64_t largeFrom)
    : members_(std::move(members)) {
  place();
  large_ = fileBytes() >= largeFrom || members_.size() >= UINT16_MAX;
  place();
}

void ZipFrame::place() {
  offsets_ = {0};
  for (std::size_t i = 0; i < members_.size(); ++i) {
    offsets_.push_back(offsets_.back() + std::ssize(header(i, 0, false)) + members_[i].bytes);
  }
}

std::string ZipFrame::header(std::size_t member, std::uint32_t checksum, bool inDirectory) const {
  constexpr int kUtf8Names = 0x800;
  constexpr int kFirstDay = 0x21;  // 1980-01-01, so that the same model gives the same bytes.
  const auto& [name, size] = members_[member];
  std::string extra;
  if (large_) {
    put(extra, 2, {1, inDirectory ? 24 : 16});
    put(extra, 8, {size, size});
    if (inDirectory) put(extra, 8, {offsets_[member]});
  }
  const int version = large_ ? kZip64Version : kPlainVersion;
  std::string bytes = inDirectory ? "PK\1\2" : "PK\3\4";
  if (inDirectory) put(bytes, 2, {version});
  put(bytes, 2, {version, kUtf8Names, 0, 0, kFirstDay});  // Between them the method and the time.
  put(bytes, 4, {checksum, large_ ? kSeeZip64 : size, large_ ? kSeeZip64 : size});
  put(bytes, 2, {std::ssize(name), std::ssize(extra)});
  if (inDirectory) {
    bytes.append(10, '\0');  // No comment, disk number or attributes.
    put(bytes, 4, {large_ ? kSeeZip64 : offsets_[member]});
  }
  return bytes + name + extra;
}

std::string ZipFrame::directory(std::span<const std::uint32_t> checksums) const {
  std::string bytes;
  for (std::size_t i = 0; i < members_.size(); ++i) bytes += header(i, checksums[i], true);
  const std::int64_t count = std::ssize(members_);
  const std::int64_t size = std::ssize(bytes);
  const std::int64_t start = offsets_.back();
  if (large_) {
    constexpr int kRestOfRecord = 44;
    bytes += "PK\6\6";
    put(bytes, 8, {kRestOfRecord});
    put(bytes, 2, {kZip64Version, kZip64Version});
    put(bytes, 8, {0, count, count, size, start});  // First the two disk numbers.
    bytes += "PK\6\7";
    put(bytes, 4, {0});
    put(bytes, 8, {start + size});
    put(bytes, 4, {1});
  }
  bytes += "PK\5\6";
  put(bytes, 2, {0, 0, large_ ? kSeeZip64 : count, large_ ? kSeeZip64 : count});
  put(bytes, 4, {large_ ? kSeeZip64 : size, large_ ? kSeeZip64 : start});
  put(bytes, 2, {0});
  return bytes;
}

std::int64_t ZipFrame::fileBytes() const {
  return offsets_.back() + std::ssize(directory(std::vector<std::uint32_t>(members_.size())));
}

void ZipFrame::writeTo(OutputFile& file, const Producer& produce) const {
  const auto writeAt = [&](std::int64_t offset, const std::string& bytes) {
    file.write(offset, std::as_bytes(std::span(bytes)));
  };
  file.reserve(fileBytes());
  std::vector<std::uint32_t> checksums(members_.size());
  for (std::size_t i = 0; i < members_.size(); ++i) {
    std::int64_t offset = offsets_[i + 1] - members_[i].bytes;
    produce(i, [&](std::span<const std::byte> bytes) {
      if (bytes.empty()) return;  // zlib takes a null pointer as a request to start anew.
      checksums[i] = static_cast<std::uint32_t>(
          crc32_z(checksums[i], reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
      file.write(offset, bytes);
      offset += std::ssize(bytes);
    });
    if (offset != offsets_[i + 1]) throw std::logic_error("a member differs from its planned size");
    writeAt(offsets_[i], header(i, checksums[i], false));
  }
  writeAt(offsets_.back(), directory(checksums));
}

}  // namespace quantscope
