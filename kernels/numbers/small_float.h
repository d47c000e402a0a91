#pragma once

#include "kernels/numbers/bits.h"

namespace quantscope {

/// ±2^(exponent − bias) · (1 + mantissa / 2^mantissaBits) in 8 bits or fewer, with subnormals: the
/// FP8, FP6 and FP4 elements of the OCP Microscaling Formats specification. It is converted by
/// ordinary arithmetic, so no FP8 hardware is needed and every device rounds alike.
struct SmallFloat {
  int bits = 8;
  int mantissaBits = 0;
  float largest = 0;
  std::uint32_t smallestNormal = 0;  ///< As the bits of an f32.

  /// The magnitude's code and its value, rounded to nearest even and saturated.
  QS_INLINE std::uint32_t round(float magnitude, float& value) const {
    magnitude = lesser(magnitude, largest);
    const std::uint32_t octave = bitsOf(greater(magnitude, floatOf(smallestNormal))) & 0x7F800000U;
    // Adding a number whose last place is the octave's step does the rounding.
    const std::uint32_t rounder = octave + (static_cast<std::uint32_t>(23 - mantissaBits) << 23);
    const float sum = magnitude + floatOf(rounder);
    value = sum - floatOf(rounder);
    return bitsOf(sum) - rounder + ((octave - smallestNormal) >> (23 - mantissaBits));
  }

  /// Codes past the largest value are E5M2's infinity, or NaN.
  QS_INLINE float valueOf(std::uint32_t code) const {
    const std::uint32_t sign = code >> (bits - 1) << 31;
    const std::uint32_t rest = code & ((1U << (bits - 1)) - 1);
    const std::uint32_t mantissa = rest & ((1U << mantissaBits) - 1);
    const std::uint32_t shifted = smallestNormal + (rest << (23 - mantissaBits));
    float magnitude = rest == mantissa ? floatOf(shifted) - floatOf(smallestNormal)
                                       : floatOf(shifted - (1U << 23));
    if (magnitude > largest) magnitude = floatOf(mantissa == 0 ? 0x7F800000U : 0x7FC00000U);
    return floatOf(sign | bitsOf(magnitude));
  }

  bool operator==(const SmallFloat&) const = default;
};

QS_INLINE constexpr SmallFloat smallFloatOf(int bits, int mantissaBits) {
  const int exponentBits = bits - 1 - mantissaBits;
  const int bias = (1 << (exponentBits - 1)) - 1;
  const float top =
      static_cast<float>(1 << (bias + 1)) * (2 - 1 / static_cast<float>(1 << mantissaBits));
  // Only the eight-bit types give up codes to NaN and infinity.
  const float largest = bits < 8 ? top : (mantissaBits == 3 ? 448.0F : 57344.0F);
  return {bits, mantissaBits, largest, static_cast<std::uint32_t>(128 - bias) << 23};
}

}  // namespace quantscope
