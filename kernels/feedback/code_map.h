#pragma once

#include "kernels/codec/codec_of.h"
#include "kernels/codec/record_codes.h"
#include "kernels/families/super_blocks/search.h"
#include "kernels/feedback_solver.h"

namespace quantscope {

/// A Part of the codes, reduced to plain numbers.
struct CodePart {
  static constexpr int kMostStrides = 3;

  std::uint32_t firstBit = 0;
  std::uint32_t width = 0;
  std::uint32_t shift = 0;
  int strideCount = 0;
  std::uint32_t counts[kMostStrides] = {};
  std::int32_t bits[kMostStrides] = {};

  QS_INLINE std::uint32_t mask() const { return (1U << width) - 1; }

  QS_INLINE std::uint32_t bitOf(std::uint32_t item) const {
    std::uint32_t bit = firstBit;
    for (int i = 0; i + 1 < strideCount; ++i) {
      bit += item % counts[i] * bits[i];
      item /= counts[i];
    }
    return bit + item * bits[strideCount - 1];
  }
};

/// Other threads of a GPU may be changing the byte's other digits, which no flip of bits survives.
QS_INLINE void replaceDigit(std::byte* byte, std::uint32_t digit, std::uint32_t code) {
#ifdef __CUDA_ARCH__
  const auto skew = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(byte) % 4);
  auto* word = reinterpret_cast<unsigned*>(byte - skew);
  for (unsigned expected = *word;;) {
    const unsigned old = expected >> 8 * skew & 0xFFU;
    const unsigned found =
        atomicCAS(word, expected, expected ^ (old ^ withDigit(old, digit, code)) << 8 * skew);
    if (found == expected) return;
    expected = found;
  }
#else
  *byte = static_cast<std::byte>(withDigit(static_cast<std::uint32_t>(*byte), digit, code));
#endif
}

/// One weight's place among the packed bytes, and what they say of it.
struct StoredWeight {
  std::byte* record = nullptr;
  std::uint32_t item = 0;
  std::uint32_t row = 0;  ///< These two are the Grid's.
  std::uint32_t blockInRow = 0;
  std::uint32_t code = 0;
  float scale = 0;
  float offset = 0;

  QS_INLINE float decode(float level) const { return level * scale + offset; }
  QS_INLINE float normalize(float weight) const {
    return scale == 0 ? 0 : (weight - offset) / scale;
  }
};

/// Reads and changes the code of any one weight of a tensor, on the host or on the GPU.
struct CodeMap {
  static constexpr int kMostParts = 5;

  Codec codec;
  Codebook book;
  Grid grid;
  SuperFormat super;
  int partCount = 0;
  CodePart parts[kMostParts];
  float levels[256] = {};  ///< By code.
  float nestedMap[256] = {};
  float leastReach = 1;  ///< Those of the scheme's search, whether it has one or not.
  float mostReach = 1;

  QS_INLINE StoredWeight at(std::uint32_t weight) const {
    const std::uint32_t row = weight / grid.columns;
    const std::uint32_t column = weight - row * grid.columns;
    const Cell cell{row, column / grid.blockSize};
    StoredWeight stored{grid.codes.at(row, cell.blockInRow), column % grid.blockSize, row,
                        cell.blockInRow};
    const Step step =
        codec.packing == Packing::Runs
            ? storedStep(super, stored.record, static_cast<int>(stored.item) / super.groupSize)
            : storedStep(codec, grid, cell, nestedMap);
    stored.scale = step.scale;
    stored.offset = step.offset;
    if (codec.packing == Packing::Digits) {
      stored.code = recordCodeAt(codec.packing, stored.record, stored.item);
      return stored;
    }
    for (int i = 0; i < partCount; ++i) {
      const CodePart& part = parts[i];
      const std::uint32_t bit = part.bitOf(stored.item);
      const std::uint32_t bits =
          loadNumber(stored.record + bit / 8, bit % 8 + part.width > 8 ? 2 : 1);
      stored.code |= (bits >> bit % 8 & part.mask()) << part.shift;
    }
    return stored;
  }

  QS_INLINE float decoded(const StoredWeight& stored) const {
    return stored.decode(levels[stored.code]);
  }

  /// Calls `flip(byte, bits)` for the bits that must change. Neighbours share bytes.
  template <typename Flip>
  QS_INLINE void change(const StoredWeight& stored, std::uint32_t code, const Flip& flip) const {
    if (codec.packing == Packing::Digits) {
      const DigitPlace place = digitPlaceOf(stored.item);
      if (code != stored.code) replaceDigit(stored.record + place.byte, place.digit, code);
      return;
    }
    for (int i = 0; i < partCount && code != stored.code; ++i) {
      const CodePart& part = parts[i];
      const std::uint32_t bit = part.bitOf(stored.item);
      const std::uint32_t bits = ((code ^ stored.code) >> part.shift & part.mask()) << bit % 8;
      if ((bits & 0xFFU) != 0) flip(stored.record + bit / 8, bits & 0xFFU);
      if (bits > 0xFFU) flip(stored.record + bit / 8 + 1, bits >> 8);
    }
  }
};

/// Whether each of its weights is level × scale + offset.
bool hasCodeMap(const Scheme& scheme);

CodeMap codeMapOf(const CodedWeights& coded);

/// What one weight adds to the Losses, where it decoded to `old` and now decodes to `value`. A
/// descent adds the change of the loss.
QS_INLINE Losses lossesOf(double weight, double target, double old, double value, double diagonal,
                          double cost, bool descends) {
  const double loss = cost * (target - value) * (target - value);
  if (descends) return {0, loss - cost * (target - old) * (target - old)};
  return {diagonal * (weight - old) * (weight - old), loss};
}

/// As an export of values stores it.
QS_INLINE float roundedTo(FloatType type, float value) {
  if (type == FloatType::F32) return value;
  return roundScale(type == FloatType::F16 ? ScaleType::F16 : ScaleType::BF16, value).value;
}

}  // namespace quantscope
