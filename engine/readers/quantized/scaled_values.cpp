#include "engine/readers/quantized/scaled_values.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "engine/errors.h"
#include "engine/io/memory_source.h"
#include "engine/model/float_conversion.h"

namespace quantscope {
namespace {

constexpr std::int64_t kWordBits = 32;

/// A field holds its number plus half of its range, and may reach into the next word.
float fieldOf(std::uint32_t word, std::uint32_t next, std::int64_t bit, int bits) {
  const std::uint64_t both = std::uint64_t{next} << kWordBits | word;
  const auto field = static_cast<int>(both >> (bit % kWordBits) & ((1U << bits) - 1));
  return static_cast<float>(field - (1 << (bits - 1)));
}

/// Calls `visit(row, first column, piece of out)` for each row that `out` reaches into.
template <typename Visit>
void forEachRow(std::int64_t columns, std::int64_t first, std::span<float> out,
                const Visit& visit) {
  while (!out.empty()) {
    const std::int64_t column = first % columns;
    const std::int64_t count = std::min(columns - column, std::ssize(out));
    visit(first / columns, column, out.first(count));
    first += count;
    out = out.subspan(count);
  }
}

/// Which row of the scales belongs to this row of the codes.
std::int64_t scaleRowOf(const ScaledCodes& scaled, std::int64_t row) {
  std::int64_t scaleRow = 0;
  std::int64_t stride = 1;
  for (std::size_t axis = scaled.shape.size() - 1; axis-- > 0; row /= scaled.shape[axis]) {
    scaleRow += row % scaled.shape[axis] / scaled.tile[axis] * stride;
    stride *= ceilDiv(scaled.shape[axis], scaled.tile[axis]);
  }
  return scaleRow;
}

void scaleRow(const ScaledCodes& scaled, std::int64_t row, std::int64_t column,
              std::span<float> values) {
  const std::int64_t tilesAcross = ceilDiv(scaled.shape.back(), scaled.tile.back());
  std::vector<std::int64_t> tiles(values.size());
  if (scaled.columnTiles) {
    std::ranges::copy(elementsOf<std::int32_t>(*scaled.columnTiles, column, std::ssize(values)),
                      tiles.begin());
  } else {
    for (std::int64_t& tile : tiles) tile = column++ / scaled.tile.back();
  }
  const auto [least, most] = std::ranges::minmax(tiles);
  if (least < 0 || most >= tilesAcross) {
    throw FileError(scaled.folder, "is damaged: a weight_g_idx names a group that does not exist");
  }
  const std::int64_t first = scaleRowOf(scaled, row) * tilesAcross + least;
  if (scaled.zeroPoints) {
    const auto zeroPoints = elementsOf<float>(*scaled.zeroPoints, first, most - least + 1);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] -= zeroPoints[tiles[i] - least];
  }
  const auto scales = elementsOf<float>(scaled.scales, first, most - least + 1);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] *= scales[tiles[i] - least];
}

}  // namespace

bool holdsExponents(const TensorInfo& scales) {
  return scales.type == DataType::U8 || scales.typeName == "float8_e8m0fnu";
}

std::string_view scaleOptionOf(DataType type) {
  if (type == DataType::F32) return "scale=f32";
  if (type == DataType::F16) return "scale=f16";
  return type == DataType::BF16 ? "scale=bf16" : "";
}

Extent unpackedFloat4(Extent bytes) {
  const std::int64_t count = 2 * bytes.size;
  return computed<float>(
      count, [bytes = std::move(bytes)](std::int64_t first, std::span<float> out) {
        constexpr float kMagnitudes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
        const auto pairs =
            elementsOf<std::uint8_t>(bytes, first / 2, ceilDiv(first % 2 + std::ssize(out), 2));
        for (std::int64_t at = first % 2; float& value : out) {
          const int code = pairs[at / 2] >> (at % 2 * 4);
          value = (code & 8) != 0 ? -kMagnitudes[code & 7] : kMagnitudes[code & 7];
          ++at;
        }
      });
}

Extent floatsOf(const StoredTensor& tensor) {
  const auto fill = [type = tensor.info.type, values = tensor.values](std::int64_t first,
                                                                      std::span<float> out) {
    const std::int64_t each = std::max(bytesOf(type), 1);
    const auto stored = elementsOf<std::byte>(values, first * each, std::ssize(out) * each);
    if (isFloating(type)) {
      convertFloats(type, stored, DataType::F32, std::as_writable_bytes(out).data());
      return;
    }
    std::ranges::transform(stored, out.begin(), [&](std::byte byte) {
      if (type == DataType::I8) return static_cast<float>(std::to_integer<std::int8_t>(byte));
      return byte == std::byte{255} ? std::numeric_limits<float>::quiet_NaN()
                                    : std::ldexp(1.F, std::to_integer<int>(byte) - 127);
    });
  };
  return computed<float>(tensor.info.elements(), fill);
}

Extent withSignsFlipped(Extent bytes) {
  const std::int64_t size = bytes.size;
  return computed<std::byte>(
      size, [bytes = std::move(bytes)](std::int64_t first, std::span<std::byte> out) {
        bytes.read(first, out);
        for (std::byte& byte : out) byte ^= std::byte{0x80};
      });
}

Extent unpackedRows(Extent words, int bits, Matrix matrix) {
  const auto fill = [words = std::move(words), bits, matrix](std::int64_t first,
                                                             std::span<float> out) {
    const std::int64_t rowWords = ceilDiv(matrix.columns * bits, kWordBits);
    forEachRow(matrix.columns, first, out, [&](std::int64_t row, std::int64_t column, auto piece) {
      const std::int64_t firstWord = column * bits / kWordBits;
      const std::int64_t endWord = ceilDiv((column + std::ssize(piece)) * bits, kWordBits);
      auto stream =
          elementsOf<std::uint32_t>(words, row * rowWords + firstWord, endWord - firstWord);
      stream.push_back(0);
      for (float& value : piece) {
        const std::int64_t bit = column++ * bits;
        const std::int64_t word = bit / kWordBits - firstWord;
        value = fieldOf(stream[word], stream[word + 1], bit, bits);
      }
    });
  };
  return computed<float>(matrix.size(), fill);
}

Extent unpackedColumns(Extent words, int bits, Matrix matrix) {
  const auto fill = [words = std::move(words), bits, matrix](std::int64_t first,
                                                             std::span<float> out) {
    forEachRow(matrix.columns, first, out, [&](std::int64_t row, std::int64_t column, auto piece) {
      const std::int64_t bit = row * bits;
      const auto wordsHolding = [&](std::int64_t wanted) {
        return elementsOf<std::uint32_t>(words, wanted / kWordBits * matrix.columns + column,
                                         std::ssize(piece));
      };
      const auto low = wordsHolding(bit);
      const auto high = bit % kWordBits + bits > kWordBits ? wordsHolding(bit + bits) : low;
      for (std::size_t i = 0; i < piece.size(); ++i) piece[i] = fieldOf(low[i], high[i], bit, bits);
    });
  };
  return computed<float>(matrix.size(), fill);
}

Extent scaledValues(ScaledCodes scaled) {
  const std::int64_t count = scaled.codes.size / std::int64_t{sizeof(float)};
  return computed<float>(
      count, [scaled = std::move(scaled)](std::int64_t first, std::span<float> out) {
        scaled.codes.read(first * std::int64_t{sizeof(float)}, std::as_writable_bytes(out));
        forEachRow(scaled.shape.back(), first, out,
                   [&](std::int64_t row, std::int64_t column, auto piece) {
                     scaleRow(scaled, row, column, piece);
                   });
      });
}

}  // namespace quantscope
