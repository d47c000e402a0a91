#pragma once

#include "kernels/codec/codec.h"
#include "kernels/codec/scale_types.h"

namespace quantscope {

struct Extrema {
  float low = FLT_MAX;
  float high = -FLT_MAX;

  QS_INLINE void include(float weight) {
    low = lesser(low, weight);
    high = greater(high, weight);
  }
  QS_INLINE float magnitude() const { return greater(fabsf(low), fabsf(high)); }
};

/// What a block stores beside its codes, and the step that its codes are chosen with.
struct Scaling {
  std::uint32_t scaleBits = 0;
  std::uint32_t offsetBits = 0;
  Fate fate = Fate::Stored;
  Step step;
};

QS_INLINE void normalizeBy(Step& step, float divisor, bool divides) {
  if (divisor == 0) return;
  step.divisor = divisor;
  step.reciprocal = 1.0F / divisor;
  step.divides = divides || !isFinite(step.reciprocal);
}

/// Whether every level decodes to a finite number.
QS_INLINE bool decodesFinitely(const Codec& codec, float scale, float offset) {
  return isFinite(codec.low * scale + offset) && isFinite(codec.high * scale + offset);
}

/// Stores `wanted` for a block that is not `blank`, saturating where the type's range ends.
QS_INLINE StoredScale storeScale(const Codec& codec, float wanted, float offset, bool blank) {
  StoredScale scale = roundScale(codec.scaleType, wanted);
  if (scale.value == 0) {
    scale.fate = blank ? Fate::Zero : Fate::TooSmall;
    return blank ? scale : stepOutward(codec.scaleType, scale, 1);
  }
  // Rounding up can push the outermost level past the largest float.
  while (!decodesFinitely(codec, scale.value, offset)) {
    scale = stepOutward(codec.scaleType, scale, -1);
  }
  return scale;
}

QS_INLINE Scaling scalingByRule(const Codec& codec, Extrema extrema) {
  Scaling scaling;
  float wanted = 0;
  bool blank = extrema.magnitude() == 0;
  bool clipped = false;
  if (codec.rule == ScaleRule::Span) {
    // No levels can span more than the largest float, so such a block is clipped at both ends.
    clipped = !isFinite(extrema.high - extrema.low);
    if (clipped) extrema.low = greater(extrema.low, -FLT_MAX / 2);
    // Adding zero makes the result independent of which zero a minimum returns.
    const StoredScale offset = roundScaleDown(codec.scaleType, extrema.low + 0.0F);
    const float span = greater(extrema.high - offset.value, 0.0F) + 0.0F;
    scaling.offsetBits = offset.bits;
    scaling.step.origin = scaling.step.offset = offset.value;
    clipped = clipped || (offset.fate == Fate::TooLarge && offset.value < 0);
    blank = span == 0;
    wanted = lesser(span, FLT_MAX) / codec.high;
  } else if (codec.rule == ScaleRule::SignedPeak) {
    // The lowest level is a power of two, so its reciprocal is exact.
    const float peak = extrema.high > -extrema.low ? extrema.high : extrema.low;
    const float perLevel = floatOf(kSignBit | (127U - (codec.bits - 1U)) << 23);
    wanted = blank ? 0.0F : peak * perLevel;
  } else {
    wanted = codec.high == 1 ? extrema.magnitude() : extrema.magnitude() / codec.high;
  }

  const StoredScale scale = storeScale(codec, wanted, scaling.step.offset, blank);
  scaling.scaleBits = scale.bits;
  scaling.fate = clipped ? Fate::TooLarge : scale.fate;
  scaling.step.scale = scale.value;
  const bool unrounded = codec.unroundedScale && scale.fate == Fate::Stored;
  normalizeBy(scaling.step, unrounded ? wanted : scale.value, codec.divides);
  return scaling;
}

}  // namespace quantscope
