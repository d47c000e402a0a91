#pragma once

#include <cstddef>

#include "kernels/codec/scale_rules.h"

namespace quantscope {

constexpr int kSuperBlockSize = 256;
constexpr int kLongestSuperRecord = 212;

/// Codes lie in runs of this many, one in each of as many consecutive bytes.
constexpr int kRunLength = 16;

/// Some bits of a number within a record. They lie within one aligned pair of bytes.
struct BitField {
  std::uint16_t bit = 0;
  std::uint8_t width = 0;  ///< Zero where the number has no such part.
  std::uint8_t shift = 0;

  QS_INLINE std::uint32_t mask() const { return (1U << width) - 1; }

  QS_INLINE std::uint32_t read(const std::byte* record) const {
    auto bits = static_cast<std::uint32_t>(record[bit / 8]);
    if (width > 8) bits |= static_cast<std::uint32_t>(record[bit / 8 + 1]) << 8;
    return (bits >> (bit % 8) & mask()) << shift;
  }
};

/// What a group of a super-block stores. A weight is (d · scale) · level − (m · offset).
struct SubScale {
  int scale = 0;
  int offset = 0;
};

/// A super-block's Layout reduced to plain numbers.
struct SuperFormat {
  int groupSize = 0;
  int recordBytes = 0;
  int subLow = 0;  ///< The range of a sub-scale.
  int subHigh = 0;
  BitField scale;
  BitField offset;
  BitField runs[kSuperBlockSize / kRunLength][2];
  BitField subScales[16][2];
  BitField subOffsets[16][2];

  QS_INLINE int groups() const { return kSuperBlockSize / groupSize; }

  /// A whole byte is two's complement; narrower sub-scales are counted from their lowest.
  QS_INLINE std::uint32_t subScaleBits(int value) const {
    return static_cast<std::uint32_t>(subLow == -128 ? value & 0xFF : value - subLow);
  }
  QS_INLINE int subScaleValue(std::uint32_t bits) const {
    return static_cast<int>(subLow == -128 ? bits ^ 0x80U : bits) + subLow;
  }
};

/// The two f16 numbers of a super-block.
struct SuperScale {
  StoredScale scale;
  StoredScale offset;

  QS_INLINE Step stepOf(SubScale sub) const {
    Step step;
    step.scale = scale.value * static_cast<float>(sub.scale);
    step.offset = -(offset.value * static_cast<float>(sub.offset));
    step.origin = step.offset + 0.0F;  // Subtracting negative zero would change a zero's sign.
    normalizeBy(step, step.scale, false);
    return step;
  }
};

/// What a stored group decodes with.
QS_INLINE Step storedStep(const SuperFormat& format, const std::byte* record, int group) {
  const auto both = [&](const BitField* bitFields) {
    return bitFields[0].read(record) | bitFields[1].read(record);
  };
  Step step;
  step.scale = halfToFloat(format.scale.read(record)) *
               static_cast<float>(format.subScaleValue(both(format.subScales[group])));
  step.offset = -(halfToFloat(format.offset.read(record)) *
                  static_cast<float>(both(format.subOffsets[group])));
  return step;
}

}  // namespace quantscope
