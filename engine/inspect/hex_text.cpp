#include "engine/inspect/hex_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/errors.h"
#include "engine/io/input_file.h"
#include "engine/io/memory_source.h"
#include "engine/model/packed_tensor.h"
#include "engine/platform/encoding.h"
#include "engine/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHexDigits = "0123456789abcdef";
constexpr std::int64_t kHexChunkWeights = std::int64_t{1} << 16;

std::vector<std::byte> readHex(const fs::path& file) {
  const InputFile input(file);
  const std::optional<std::string> text = toUtf8(input.peek(0, input.size()));
  if (!text) throw FileError(file, "is not hex text");

  std::vector<std::byte> bytes;
  bytes.reserve(text->size() / 2);
  bool half = false;
  for (std::size_t at = 0; at < text->size(); ++at) {
    const char letter = (*text)[at];
    if (kWhiteSpace.find(letter) != std::string_view::npos) continue;
    const bool capital = letter >= 'A' && letter <= 'F';
    const std::size_t digit = kHexDigits.find(capital ? static_cast<char>(letter + 32) : letter);
    if (digit == std::string_view::npos) {
      throw FileError(file, fmt::format("is not hex text: character {} is {}", at + 1,
                                        inQuotes(printable(text->substr(at, 1)))));
    }
    if (!half) bytes.emplace_back();
    bytes.back() = bytes.back() << 4 | static_cast<std::byte>(digit);
    half = !half;
  }
  if (half) throw FileError(file, "has an odd number of hex digits");
  return bytes;
}

Layout layoutFor(const Scheme& scheme, std::span<const std::int64_t> shape) {
  if (!scheme.type->candidates.empty()) {
    throw SchemeError(scheme.type->name +
                      " has no bytes of its own; give the scheme that it chose");
  }
  if (const std::string reason = adaptToShape(scheme, shape, false).reason; !reason.empty()) {
    throw SchemeError(reason);
  }
  return {scheme, matrixOf(scheme, shape, false)};
}

void checkLength(std::int64_t bytes, const Layout& layout, std::span<const std::int64_t> shape,
                 const fs::path& file) {
  if (bytes == layout.totalBytes()) return;
  std::string cause =
      fmt::format("holds {}, but {} in {} takes {}", formatCount(bytes, "byte"), formatShape(shape),
                  toString(layout.scheme()), formatCount(layout.totalBytes()));
  const std::int64_t rowBytes = layout.planes().front().rowBytes;
  if (layout.planes().size() == 1 && bytes > 0 && bytes % rowBytes == 0) {
    cause += fmt::format("; it would be {} of {}", formatCount(bytes / rowBytes, "row"),
                         layout.matrix().columns);
  }
  throw FileError(file, cause);
}

/// Reads weights from planes as its CodeReader does.
struct Decoder {
  void operator()(std::int64_t first, std::span<float> values) const {
    const Range wanted{first, first + std::ssize(values)};
    std::vector<std::vector<std::byte>> bytes;
    for (const Chunk& chunk : layout.chunks(wanted, kHexChunkWeights)) {
      const std::vector<const std::byte*> starts = readChunk(layout, planes, chunk, bytes);
      std::int64_t weight = std::max(wanted.begin, chunk.firstWeight);
      const Range shared{weight, std::min(wanted.end, chunk.weights().end)};
      for (const Reading& reading : readWeights(layout.scheme(), chunk, starts, shared)) {
        if (!std::isfinite(reading.scale) || !std::isfinite(reading.offset.value_or(0))) {
          throw FileError(file, fmt::format("block {} has a scale that is NaN or infinite; check "
                                            "the scheme and its block size",
                                            layout.blockOf(weight)));
        }
        values[weight - first] = reader.valueOf(reading, weight % layout.matrix().columns);
        ++weight;
      }
    }
  }

  Layout layout;
  CodeReader reader;
  fs::path file;
  std::vector<Extent> planes;
};

}  // namespace

std::string toHex(std::span<const std::byte> bytes) {
  std::string text;
  text.reserve(2 * bytes.size());
  for (const std::byte byte : bytes) {
    text += kHexDigits[std::to_integer<unsigned>(byte) >> 4];
    text += kHexDigits[std::to_integer<unsigned>(byte) & 15];
  }
  return text;
}

std::shared_ptr<const Model> openHexText(const fs::path& file, const Scheme& scheme,
                                         std::vector<std::int64_t> shape, ReadingMode mode) {
  TensorInfo info{.name = printable(file.stem().string()),
                  .typeName = std::string(toString(DataType::F32)),
                  .shape = std::move(shape)};
  checkShape(info, file);
  Decoder decoder{layoutFor(scheme, info.shape), CodeReader(scheme, mode), file};
  const Extent bytes = inMemory(readHex(file));
  checkLength(bytes.size, decoder.layout, info.shape, file);
  for (std::int64_t start = 0; const Plane& plane : decoder.layout.planes()) {
    decoder.planes.push_back({bytes.source, start, plane.bytes});
    start += plane.bytes;
  }

  info.storedBytes = info.readableBytes();
  Extent values = computed<float>(info.elements(), std::move(decoder));
  Contents contents{.format = "hex", .files = {file}};
  contents.tensors.push_back({std::move(info), std::move(values)});
  return makeModel({.path = file, .title = file.filename().string()}, std::move(contents));
}

}  // namespace quantscope
