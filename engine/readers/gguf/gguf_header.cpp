#include "engine/readers/gguf/gguf_header.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "engine/errors.h"
#include "engine/io/byte_reader.h"
#include "engine/io/limits.h"
#include "engine/model/contents.h"
#include "engine/text.h"
#include "kernels/range.h"

namespace quantscope {
namespace {

constexpr std::uint64_t kLongestShownArray = 256;
constexpr std::uint64_t kLongestShownString = std::uint64_t{1} << 20;

/// Reads the header from front to back, and never beyond its limit.
class HeaderCursor {
 public:
  explicit HeaderCursor(const std::shared_ptr<const InputFile>& file) : reader_(file) {}

  std::int64_t position() const { return reader_.position(); }

  [[noreturn]] void fail(const std::string& cause) const { throw FileError(reader_.file(), cause); }

  /// The size of `count` items of `bytesEach`. Throws unless that much can still follow.
  std::int64_t expect(std::uint64_t count, std::int64_t bytesEach) const {
    if (std::cmp_greater(count, (limits::kHeaderBytes - position()) / bytesEach)) {
      fail(fmt::format("is damaged, or its header is beyond the limit of {} bytes",
                       limits::kHeaderBytes));
    }
    const std::int64_t bytes = static_cast<std::int64_t>(count) * bytesEach;
    reader_.require(bytes);
    return bytes;
  }

  void skip(std::uint64_t count, std::int64_t bytesEach = 1) {
    reader_.seek(position() + expect(count, bytesEach));
  }

  /// Valid until the next call.
  std::string_view take(std::uint64_t bytes) { return reader_.take(expect(bytes, 1)); }

  template <typename Number>
  Number number() {
    expect(sizeof(Number), 1);
    return reader_.number<Number>();
  }

  std::string string() { return std::string(take(number<std::uint64_t>())); }

 private:
  ByteReader reader_;
};

template <typename Number>
std::string numberText(HeaderCursor& cursor) {
  return fmt::format("{}", cursor.number<Number>());
}

std::string boolText(HeaderCursor& cursor) {
  return cursor.number<std::uint8_t>() != 0 ? "true" : "false";
}

std::string stringText(HeaderCursor& cursor) {
  const auto length = cursor.number<std::uint64_t>();
  if (length <= kLongestShownString) return printable(cursor.take(length), true);
  cursor.skip(length);
  return fmt::format("[{} bytes of text]", length);
}

struct ValueType {
  std::string_view plural;
  std::int64_t bytes;  ///< The least, for a string or an array.
  std::string (*text)(HeaderCursor&);
};

constexpr std::uint32_t kString = 8;
constexpr std::uint32_t kArray = 9;
constexpr auto kValueTypes = std::to_array<ValueType>({
    {"integers", 1, numberText<std::uint8_t>},
    {"integers", 1, numberText<std::int8_t>},
    {"integers", 2, numberText<std::uint16_t>},
    {"integers", 2, numberText<std::int16_t>},
    {"integers", 4, numberText<std::uint32_t>},
    {"integers", 4, numberText<std::int32_t>},
    {"floats", 4, numberText<float>},
    {"booleans", 1, boolText},
    {"strings", 8, stringText},
    {"arrays", 12, nullptr},
    {"integers", 8, numberText<std::uint64_t>},
    {"integers", 8, numberText<std::int64_t>},
    {"floats", 8, numberText<double>},
});

std::uint32_t readValueType(HeaderCursor& cursor) {
  const auto type = cursor.number<std::uint32_t>();
  if (type >= kValueTypes.size()) {
    cursor.fail(fmt::format("is damaged: its metadata has a value of the unknown type {}", type));
  }
  return type;
}

void skipValues(HeaderCursor& cursor, std::uint32_t type, std::uint64_t count, int depth) {
  if (depth > limits::kNesting) {
    cursor.fail(fmt::format("its metadata is nested more than {} deep", limits::kNesting));
  }
  if (type != kString && type != kArray) return cursor.skip(count, kValueTypes[type].bytes);
  cursor.expect(count, kValueTypes[type].bytes);
  for (std::uint64_t i = 0; i < count; ++i) {
    if (type == kString) {
      cursor.skip(cursor.number<std::uint64_t>());
    } else {
      const std::uint32_t inner = readValueType(cursor);
      skipValues(cursor, inner, cursor.number<std::uint64_t>(), depth + 1);
    }
  }
}

std::string readValue(HeaderCursor& cursor) {
  if (const std::uint32_t type = readValueType(cursor); type != kArray) {
    return kValueTypes[type].text(cursor);
  }
  const std::uint32_t type = readValueType(cursor);
  const auto count = cursor.number<std::uint64_t>();
  if (type == kArray || count > kLongestShownArray) {
    skipValues(cursor, type, count, 1);
    return fmt::format("[{} {}]", count, kValueTypes[type].plural);
  }
  std::string text = "[";
  for (std::uint64_t i = 0; i < count; ++i) {
    if (i > 0) text += ", ";
    text += kValueTypes[type].text(cursor);
  }
  return text + "]";
}

void checkVersion(HeaderCursor& cursor) {
  const auto version = cursor.number<std::uint32_t>();
  if (version == 2 || version == 3) return;
  if (version == 1) {
    cursor.fail(
        "is a GGUF file of version 1, which llama.cpp no longer reads either; download a newer "
        "one, or convert the original model again");
  }
  if (version != 0 && version % (1U << 24) == 0) {
    cursor.fail(
        "is a big-endian GGUF file; make it little-endian with 'gguf-convert-endian FILE little', "
        "from the Python package gguf");
  }
  cursor.fail(
      fmt::format("is damaged, or a GGUF file of version {}; Quantscope reads 2 and 3", version));
}

GgufHeader::Tensor readTensor(HeaderCursor& cursor, const InputFile& file) {
  TensorInfo info{.name = cursor.string()};
  const auto rank = cursor.number<std::uint32_t>();
  if (rank > limits::kRank) {
    cursor.fail(fmt::format("tensor {} has {} axes; the limit is {}", inQuotes(info.name), rank,
                            limits::kRank));
  }
  info.shape.resize(rank);
  for (std::int64_t& length : info.shape) length = cursor.number<std::int64_t>();
  std::ranges::reverse(info.shape);
  checkShape(info, file.path());
  const auto type = cursor.number<std::uint32_t>();
  return {std::move(info.name), std::move(info.shape), type, cursor.number<std::int64_t>()};
}

}  // namespace

std::int64_t GgufHeader::count(const std::string& key, std::int64_t absent,
                               const InputFile& file) const {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return absent;
  const std::string& text = found->second;
  if (const auto value = parseNumber<std::uint32_t>(text)) return *value;
  throw FileError(file.path(), fmt::format("is damaged: its {} is {}", key, inQuotes(text)));
}

GgufHeader readGgufHeader(const std::shared_ptr<const InputFile>& source) {
  const InputFile& file = *source;
  HeaderCursor cursor(source);
  cursor.skip(std::string_view("GGUF").size());
  checkVersion(cursor);
  const auto tensorCount = cursor.number<std::uint64_t>();
  const auto keyCount = cursor.number<std::uint64_t>();
  checkTensorCount(tensorCount, file.path());
  if (std::cmp_greater(keyCount, limits::kTensors)) {
    cursor.fail(fmt::format("has more metadata keys than the limit of {}", limits::kTensors));
  }

  GgufHeader header;
  for (std::uint64_t i = 0; i < keyCount; ++i) {
    std::string storedKey = cursor.string();
    const std::string key = printable(storedKey);
    const std::int64_t start = cursor.position();
    if (!header.metadata.emplace(key, readValue(cursor)).second) {
      cursor.fail(fmt::format("is damaged: its metadata has the key {} twice", inQuotes(key)));
    }
    header.pairs.push_back({std::move(storedKey), {source, start, cursor.position() - start}});
  }
  for (std::uint64_t i = 0; i < tensorCount; ++i) {
    header.tensors.push_back(readTensor(cursor, file));
  }

  const std::int64_t alignment = header.count("general.alignment", kUsualGgufAlignment, file);
  header.alignment = alignment;
  if (alignment == 0) cursor.fail("is damaged: its general.alignment is 0");
  const std::int64_t dataStart = roundUp(cursor.position(), alignment);
  for (GgufHeader::Tensor& tensor : header.tensors) {
    constexpr std::int64_t kFarthest = std::numeric_limits<std::int64_t>::max() / 2;
    if (tensor.offset < 0 || tensor.offset > kFarthest || tensor.offset % alignment != 0) {
      cursor.fail(
          fmt::format("is damaged: tensor {} has an impossible offset for an alignment of {}",
                      inQuotes(tensor.name), alignment));
    }
    tensor.offset += dataStart;
  }
  return header;
}

}  // namespace quantscope
