#include "engine/model/packed_words.h"

#include <utility>

#include "engine/io/memory_source.h"
#include "engine/io/views.h"

namespace quantscope {
namespace {

constexpr int kAwqRowsPerWord = 8;

constexpr int awqShiftOf(std::int64_t row) {
  return static_cast<int>(row % kAwqRowsPerWord / 2 * 4 + row % 2 * 16);
}

/// As `computed`, with a call of `fill(row, first column, out)` for each piece of a row.
template <typename Element, typename Fill>
Extent computedByRows(Matrix matrix, const Fill& fill) {
  return computed<Element>(matrix.size(), [=](std::int64_t first, std::span<Element> out) {
    while (!out.empty()) {
      const std::int64_t column = first % matrix.columns;
      const std::int64_t count = std::min(matrix.columns - column, std::ssize(out));
      fill(first / matrix.columns, column, out.first(count));
      first += count;
      out = out.subspan(count);
    }
  });
}

}  // namespace

Extent transposedElements(const Extent& elements, int elementBytes, Matrix matrix) {
  const Strided array{.elementBytes = elementBytes,
                      .shape = {matrix.columns, matrix.rows},
                      .strides = {1, matrix.columns}};
  return rowMajor(elements, array).value();
}

Extent streamOfFields(Extent fields, int bits) {
  const std::int64_t bytes = fields.size * bits / 8;
  const auto fill = [fields = std::move(fields), bits](std::int64_t first,
                                                       std::span<std::uint8_t> out) {
    const std::int64_t firstField = 8 * first / bits;
    const std::int64_t endField = ceilDiv(8 * (first + std::ssize(out)), bits);
    const auto values = elementsOf<std::uint8_t>(fields, firstField, endField - firstField);
    const auto skipped = static_cast<int>(8 * first - firstField * bits);
    const std::uint8_t* next = values.data();
    std::uint32_t waiting = *next++ >> skipped;
    int held = bits - skipped;
    for (std::uint8_t& byte : out) {
      for (; held < 8; held += bits) waiting |= std::uint32_t{*next++} << held;
      byte = static_cast<std::uint8_t>(waiting);
      waiting >>= 8;
      held -= 8;
    }
  };
  return computed<std::uint8_t>(bytes, fill);
}

Extent fieldsOfStream(Extent stream, int bits) {
  const std::int64_t count = 8 * stream.size / bits;
  const auto fill = [stream = std::move(stream), bits](std::int64_t first,
                                                       std::span<std::uint8_t> out) {
    const std::int64_t firstByte = first * bits / 8;
    const std::int64_t endByte = ceilDiv((first + std::ssize(out)) * bits, 8);
    auto bytes = elementsOf<std::uint8_t>(stream, firstByte, endByte - firstByte);
    bytes.push_back(0);
    for (std::int64_t bit = first * bits % 8; std::uint8_t& field : out) {
      const unsigned both = bytes[bit / 8] | unsigned{bytes[bit / 8 + 1]} << 8;
      field = static_cast<std::uint8_t>(both >> bit % 8 & ((1U << bits) - 1));
      bit += bits;
    }
  };
  return computed<std::uint8_t>(count, fill);
}

Extent awqWordsOfFields(Extent fields, Matrix matrix) {
  const Matrix words{matrix.rows / kAwqRowsPerWord, matrix.columns};
  const auto fill = [fields = std::move(fields), matrix](std::int64_t eight, std::int64_t column,
                                                         std::span<std::uint32_t> out) {
    std::ranges::fill(out, 0U);
    for (auto row = eight * kAwqRowsPerWord; row < (eight + 1) * kAwqRowsPerWord; ++row) {
      const auto own =
          elementsOf<std::uint8_t>(fields, row * matrix.columns + column, std::ssize(out));
      for (std::size_t i = 0; i < out.size(); ++i)
        out[i] |= std::uint32_t{own[i]} << awqShiftOf(row);
    }
  };
  return transposedElements(computedByRows<std::uint32_t>(words, fill), 4, words);
}

Extent fieldsOfAwqWords(const Extent& words, Matrix matrix) {
  const auto fill =
      [byRows = transposedElements(words, 4, {matrix.columns, matrix.rows / kAwqRowsPerWord}),
       matrix](std::int64_t row, std::int64_t column, std::span<std::uint8_t> out) {
        const auto own = elementsOf<std::uint32_t>(
            byRows, row / kAwqRowsPerWord * matrix.columns + column, std::ssize(out));
        for (std::size_t i = 0; i < out.size(); ++i) out[i] = own[i] >> awqShiftOf(row) & 15U;
      };
  return computedByRows<std::uint8_t>(matrix, fill);
}

}  // namespace quantscope
