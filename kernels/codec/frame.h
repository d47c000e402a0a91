#pragma once

#include "kernels/codec/codec.h"

namespace quantscope {

/// What a block's stored scale is relative to, in the schemes where it does not stand alone.
struct ScaleFrame {
  float factor = 1;  ///< The tensor's divisor of two-level scales, or its mean of nested ones.
  float spread = 0;  ///< The largest distance from that mean within the block's group.
  const float* map = nullptr;  ///< The 256 ascending values of a nested scale's byte.
};

/// What a block's levels are multiplied by: map[bits] · spread + mean for nested scales (QLoRA's
/// double quantization), E4M3 / factor for two levels (NVFP4), and else the stored float.
QS_INLINE float scaleIn(const Codec& codec, const ScaleFrame& frame, std::uint32_t bits) {
  if (codec.nested) return frame.map[bits] * frame.spread + frame.factor;
  const float value = scaleValue(codec.scaleType, bits);
  return codec.rule == ScaleRule::TwoLevel ? value / frame.factor : value;
}

QS_INLINE int scaleBytesOf(const Codec& codec) {
  return codec.nested ? 1 : bytesOf(codec.scaleType);
}

/// The map's nearest entry, the even one on a tie.
QS_INLINE std::uint32_t nestedIndex(const ScaleFrame& frame, float magnitude) {
  if (frame.spread == 0) return 0;
  const float distance = magnitude - frame.factor;
  const float reciprocal = 1.0F / frame.spread;
  const float wanted = isFinite(reciprocal) ? distance * reciprocal : distance / frame.spread;
  std::uint32_t below = 0;
  for (std::uint32_t half = 128; half != 0; half /= 2) {
    if (frame.map[below + half] <= wanted) below += half;
  }
  if (below == 255) return below;
  const float middle = (frame.map[below] + frame.map[below + 1]) * 0.5F;
  return wanted > middle || (wanted == middle && below % 2 == 1) ? below + 1 : below;
}

QS_INLINE std::uint32_t swapBytes(std::uint32_t word) {
  return word << 24 | (word & 0xFF00U) << 8 | (word >> 8 & 0xFF00U) | word >> 24;
}

}  // namespace quantscope
