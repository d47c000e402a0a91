#pragma once

#include "kernels/numbers/small_float.h"

namespace quantscope {

/// How a scale is stored. E4M4 is k-bit's, E4M3 is FP8, and E8M0 is a power of two.
enum class ScaleType { F32, F16, BF16, E4M4, E4M3, E8M0, None };

/// E4M4 is unsigned, with a bias of 11, and ends below 32.
constexpr int kE4M4Rebias = (127 - 11) << 23;
constexpr float kE4M4Overflow = 32;

/// Whether a block's scale fitted its type.
enum class ScaleStatus { Stored, Zero, TooLarge, TooSmall };

struct StoredScale {
  std::uint32_t bits = 0;
  float value = 0;
  ScaleStatus status = ScaleStatus::Stored;
};

QS_INLINE constexpr int bytesOf(ScaleType type) {
  if (type == ScaleType::F32) return 4;
  return type == ScaleType::F16 || type == ScaleType::BF16 ? 2 : 1;
}

QS_INLINE float scaleValue(ScaleType type, std::uint32_t bits) {
  switch (type) {
    case ScaleType::F16:
      return halfToFloat(bits & 0xFFFFU);
    case ScaleType::BF16:
      return bfloatToFloat(bits);
    case ScaleType::E4M4:
      return bits < 16 ? static_cast<float>(bits) * 0x1p-14F : floatOf((bits << 19) + kE4M4Rebias);
    case ScaleType::E4M3:
      return smallFloatOf(8, 3).valueOf(bits);
    case ScaleType::E8M0:
      return bits == 0 ? 0x1p-127F : floatOf(bits << 23);
    default:
      return floatOf(bits);
  }
}

/// k-bit's rule, for a magnitude below 32: the mantissa is rounded but never carries.
QS_INLINE std::uint32_t roundToE4M4(float magnitude) {
  if (magnitude < 0x1p-10F) return bitsOf(lesser(magnitude * 0x1p14F, 15.0F) + kRounder) & 15U;
  const std::uint32_t bits = bitsOf(magnitude) - kE4M4Rebias;
  const std::uint32_t rounded = (bits + 0x3FFFFU + ((bits >> 19) & 1U)) >> 19;
  const std::uint32_t lastOfOctave = (bits >> 19) | 15U;
  return rounded < lastOfOctave ? rounded : lastOfOctave;
}

/// The nearest value of the type, which may be zero. Beyond its range that is its largest.
QS_INLINE StoredScale roundScale(ScaleType type, float wanted) {
  const float magnitude = fabsf(wanted);
  std::uint32_t bits = 0;
  bool fits = true;
  switch (type) {
    case ScaleType::F16:
      fits = magnitude < kHalfOverflow;
      bits = floatToHalf(clampTo(wanted, -kLargestHalf, kLargestHalf));
      break;
    case ScaleType::BF16:
      fits = magnitude < kBfloatOverflow;
      bits = floatToBfloat(clampTo(wanted, -kLargestBfloat, kLargestBfloat));
      break;
    case ScaleType::E4M4:
      fits = magnitude < kE4M4Overflow;
      bits = fits ? roundToE4M4(magnitude) : 0xFFU;
      break;
    case ScaleType::E4M3: {
      float value = 0;
      fits = magnitude <= 464.0F;
      bits = smallFloatOf(8, 3).round(magnitude, value);
      break;
    }
    default:
      fits = magnitude <= FLT_MAX;
      bits = bitsOf(clampTo(wanted, -FLT_MAX, FLT_MAX));
  }
  return {bits, scaleValue(type, bits), fits ? ScaleStatus::Stored : ScaleStatus::TooLarge};
}

/// The value `steps` further from zero, for every type stores sign and magnitude.
QS_INLINE StoredScale stepOutward(ScaleType type, StoredScale scale, int steps) {
  scale.bits += static_cast<std::uint32_t>(steps);
  scale.value = scaleValue(type, scale.bits);
  return scale;
}

/// The largest value of the type that is not above `wanted`, as far as its range allows.
QS_INLINE StoredScale roundScaleDown(ScaleType type, float wanted) {
  const StoredScale nearest = roundScale(type, wanted);
  if (nearest.value <= wanted) return nearest;
  const StoredScale below = stepOutward(type, nearest, wanted < 0 ? 1 : -1);
  return isFinite(below.value) ? below : nearest;
}

}  // namespace quantscope
