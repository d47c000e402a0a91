#include "engine/targets/gguf/metadata.h"

#include <algorithm>
#include "engine/writers/absolute_paths.h"

namespace quantscope::gguf {
namespace {

constexpr std::uint32_t kU8 = 0;
constexpr std::uint32_t kU16 = 2;
constexpr std::uint32_t kU32 = 4;
constexpr std::uint32_t kI32 = 5;
constexpr std::uint32_t kF32 = 6;
constexpr std::uint32_t kBool = 7;
constexpr std::uint32_t kString = 8;
constexpr std::uint32_t kArray = 9;

}  // namespace

void appendString(std::string& bytes, std::string_view text) {
  appendNumber<std::uint64_t>(bytes, text.size());
  bytes += text;
}

std::string& Metadata::start(std::string_view key, std::uint32_t type) {
  const auto found = std::ranges::find(pairs_, key, &Pair::first);
  std::string& bytes = (found != pairs_.end() ? *found : pairs_.emplace_back(key, "")).second;
  bytes.clear();
  appendNumber(bytes, type);
  return bytes;
}

void Metadata::setCount(std::string_view key, std::int64_t value) {
  appendNumber(start(key, kU32), static_cast<std::uint32_t>(value));
}

void Metadata::setShort(std::string_view key, std::uint16_t value) {
  appendNumber(start(key, kU16), value);
}

void Metadata::setInteger(std::string_view key, std::int32_t value) {
  appendNumber(start(key, kI32), value);
}

void Metadata::setFloat(std::string_view key, double value) {
  appendNumber(start(key, kF32), static_cast<float>(value));
}

void Metadata::setFlag(std::string_view key, bool value) { appendNumber(start(key, kBool), value); }

void Metadata::setText(std::string_view key, std::string_view value) {
  appendString(start(key, kString), value);
}

std::string& Metadata::startList(std::string_view key, std::uint32_t type, std::size_t count) {
  std::string& bytes = start(key, kArray);
  appendNumber(bytes, type);
  appendNumber<std::uint64_t>(bytes, count);
  return bytes;
}

void Metadata::setTexts(std::string_view key, std::span<const std::string> values) {
  std::string& bytes = startList(key, kString, values.size());
  for (const std::string& value : values) appendString(bytes, value);
}

void Metadata::setFlags(std::string_view key, const std::vector<bool>& values) {
  std::string& bytes = startList(key, kBool, values.size());
  for (const bool value : values) appendNumber(bytes, value);
}

void Metadata::setFloats(std::string_view key, std::span<const float> values) {
  std::string& bytes = startList(key, kF32, values.size());
  for (const float value : values) appendNumber(bytes, value);
}

void Metadata::setBytes(std::string_view key, std::string_view values) {
  startList(key, kU8, values.size()) += values;
}

void Metadata::setIntegers(std::string_view key, std::span<const std::int32_t> values) {
  std::string& bytes = startList(key, kI32, values.size());
  for (const std::int32_t value : values) appendNumber(bytes, value);
}

void Metadata::addStored(std::string key, std::string stored) {
  pairs_.emplace_back(std::move(key), std::move(stored));
}

void Metadata::cutAbsolutePaths() {
  std::string type;
  appendNumber(type, kString);
  for (const auto& [key, stored] : pairs_) {
    if (!stored.starts_with(type)) continue;
    setText(key, withoutAbsolutePaths(key, stored.substr(type.size() + sizeof(std::uint64_t))));
  }
}

void Metadata::eraseStartingWith(std::string_view prefix) {
  std::erase_if(pairs_, [&](const Pair& pair) { return pair.first.starts_with(prefix); });
}

void Metadata::appendTo(std::string& bytes) const {
  for (const auto& [key, stored] : pairs_) {
    appendString(bytes, key);
    bytes += stored;
  }
}

}  // namespace quantscope::gguf
