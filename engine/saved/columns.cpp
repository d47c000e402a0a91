#include "engine/saved/columns.h"

#include <fmt/core.h>
#include <zlib.h>

#include <cmath>
#include <cstring>

#include "engine/errors.h"
#include "engine/io/limits.h"

namespace quantscope::saved {

std::uint32_t checksumOf(std::string_view header, const Columns& columns) {
  uLong sum = 0;
  const auto add = [&](std::string_view bytes) {
    sum = crc32_z(sum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  };
  add(header);
  for (const auto& [path, column] : columns) add(column.bytes);
  return static_cast<std::uint32_t>(sum);
}

bool Archive::lacks(const std::string& path) const {
  const auto first = columns_.lower_bound(path + '/');
  return reads_ && (first == columns_.end() || !first->first.starts_with(path + '/'));
}

void Archive::flag(std::string_view path, bool& value) {
  std::uint8_t byte = value ? 1 : 0;
  number(path, byte);
  value = byte != 0;
}

void Archive::count(std::string_view path, std::int64_t& value) {
  number(path, value);
  require(value >= 0 && value <= 8 * limits::kElements, path);
}

void Archive::magnitude(std::string_view path, double& value) {
  number(path, value);
  require(value >= 0 && std::isfinite(value), path);
}

std::size_t Archive::length(std::string_view path, std::size_t written, std::string_view witness,
                            std::size_t bytesEach) {
  number(path, written);
  if (reads_ && written > 0) {
    const auto found = columns_.find(witness);
    require(found != columns_.end() &&
                written <= (found->second.bytes.size() - found->second.taken) / bytesEach,
            path);
  }
  return written;
}

void Archive::require(bool holds, std::string_view what) const {
  if (holds || !reads_) return;
  throw FileError(file_, fmt::format("is damaged: {} does not fit the rest of the analysis", what));
}

void Archive::move(std::string_view path, DataType type, void* values, std::size_t bytes) {
  if (bytes == 0) return;
  auto found = columns_.find(path);
  if (!reads_) {
    if (found == columns_.end()) found = columns_.emplace(path, Column{type}).first;
    found->second.bytes.append(static_cast<const char*>(values), bytes);
    return;
  }
  require(found != columns_.end(), path);
  Column& column = found->second;
  require(column.type == type && bytes <= column.bytes.size() - column.taken, path);
  std::memcpy(values, column.bytes.data() + column.taken, bytes);
  column.taken += bytes;
}

}  // namespace quantscope::saved
