#pragma once

// Lays out zip archives by hand, so that they can also be wrong.

#include <zlib.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace quantscope::test {

template <typename Number>
std::string littleEndian(Number value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

struct ZipEntry {
  std::string name;
  std::string content;
  std::uint16_t method = 0;  ///< 8 is deflate.
  std::optional<std::uint64_t> claimedSize;
  std::uint32_t crcError = 0;
  std::uint16_t flags = 0;
};

inline std::string rawDeflate(const std::string& content) {
  uLongf size = compressBound(content.size());
  std::string packed(size, '\0');
  compress2(reinterpret_cast<Bytef*>(packed.data()), &size,
            reinterpret_cast<const Bytef*>(content.data()), content.size(), Z_BEST_SPEED);
  return packed.substr(2, size - 6);  // Without zlib's header and checksum.
}

/// The sizes of the members are in zip64 fields.
inline std::string zipBytes(const std::vector<ZipEntry>& entries) {
  const auto u16 = littleEndian<std::uint16_t>;
  const auto u32 = littleEndian<std::uint32_t>;
  const auto u64 = littleEndian<std::uint64_t>;
  std::string members;
  std::string directory;
  for (const ZipEntry& entry : entries) {
    const std::string data = entry.method == 8 ? rawDeflate(entry.content) : entry.content;
    const uLong crc =
        crc32_z(0, reinterpret_cast<const Bytef*>(entry.content.data()), entry.content.size());
    const std::string fields = u16(45) + u16(entry.flags) + u16(entry.method) + u32(0) +
                               u32(crc ^ entry.crcError) + u32(~0U) + u32(~0U) +
                               u16(entry.name.size()) + u16(20);
    const std::string nameAndSizes = entry.name + u16(1) + u16(16) +
                                     u64(entry.claimedSize.value_or(entry.content.size())) +
                                     u64(data.size());
    directory.append("PK\1\2" + u16(45)).append(fields).append(10, '\0');
    directory.append(u32(members.size())).append(nameAndSizes);
    members.append("PK\3\4").append(fields).append(nameAndSizes).append(data);
  }
  return members + directory + "PK\5\6" + u32(0) + u16(entries.size()) + u16(entries.size()) +
         u32(directory.size()) + u32(members.size()) + u16(0);
}

}  // namespace quantscope::test
