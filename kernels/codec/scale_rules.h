#pragma once

#include "kernels/codec/frame.h"

namespace quantscope {

struct Extrema {
  float low = FLT_MAX;
  float high = -FLT_MAX;

  QS_INLINE void include(float weight) {
    low = lesser(low, weight);
    high = greater(high, weight);
  }
  QS_INLINE float magnitude() const { return greater(fabsf(low), fabsf(high)); }

  /// The signed value of largest magnitude, the negative one of two.
  QS_INLINE float peak() const { return high > -low ? high : low; }
};

/// Whether ggml's bytes depend on which of two weights of the lowest's magnitude comes first:
/// two opposite peaks, or two zeros. If so, pass the first to `settleOrder`.
QS_INLINE bool orderMatters(const Codec& codec, const Extrema& extrema) {
  if (!codec.followsGgml) return false;
  if (codec.hasOffset()) return extrema.low == 0;
  return codec.rule == ScaleRule::SignedPeak && extrema.high == -extrema.low && extrema.high != 0;
}

QS_INLINE void settleOrder(const Codec& codec, Extrema& extrema, float first) {
  extrema.low = first;
  if (!codec.hasOffset()) extrema.high = first;
}

/// What a block stores beside its codes, and the step that its codes are chosen with.
struct Scaling {
  std::uint32_t scaleBits = 0;
  std::uint32_t offsetBits = 0;
  ScaleStatus status = ScaleStatus::Stored;
  Step step;
};

QS_INLINE void normalizeBy(Step& step, float divisor, bool divides) {
  step.divisor = divisor == 0 ? 1 : divisor;
  step.reciprocal = divisor == 0 ? 0 : 1.0F / divisor;
  step.divides = divisor != 0 && (divides || !isFinite(step.reciprocal));
}

/// Whether every level decodes to a finite number.
QS_INLINE bool decodesFinitely(const Codec& codec, float scale, float offset) {
  return isFinite(codec.low * scale + offset) && isFinite(codec.high * scale + offset);
}

/// A block's scale before it is rounded to its type.
struct IdealScale {
  float scale = 0;
  bool blank = false;    ///< The block needs none.
  bool clipped = false;  ///< No scale can cover it.
};

/// (high − offset) / highest level. It also settles the offset, which is `low` as stored.
QS_INLINE IdealScale idealSpanScale(const Codec& codec, Extrema extrema, Scaling& scaling) {
  // No levels can span more than the largest float, so such a block is clipped at both ends.
  const bool overflows = !isFinite(extrema.high - extrema.low);
  if (overflows) extrema.low = greater(extrema.low, -FLT_MAX / 2);
  // Adding zero makes a result independent of which zero a minimum returns.
  const StoredScale offset = codec.followsGgml
                                 ? roundScale(codec.scaleType, extrema.low)
                                 : roundScaleDown(codec.scaleType, extrema.low + 0.0F);
  const bool fits = offset.status == ScaleStatus::Stored;
  scaling.offsetBits = offset.bits;
  scaling.step.offset = offset.value;
  scaling.step.origin = codec.followsGgml && fits ? extrema.low : offset.value;
  const float span = clampTo(extrema.high - scaling.step.origin, 0.0F, FLT_MAX) + 0.0F;
  return {span / codec.high, span == 0, overflows || (!fits && offset.value < 0)};
}

/// ⌊log2⌋ as an f32 logarithm gives it, which rounds up just below a power of two.
QS_INLINE int roundedLog2(float magnitude) {
  const int above = static_cast<int>(bitsOf(magnitude) >> 23) - 126;
  const float fraction = floatOf((bitsOf(magnitude) & 0x7FFFFFU) | 126U << 23);
  const auto whole = static_cast<float>(above);
  return whole + (fraction - 1) * 1.44269504F == whole ? above : above - 1;
}

/// Saturates where the type's range ends. The value is what `scaleIn` gives.
QS_INLINE StoredScale storeScale(const Codec& codec, const ScaleFrame& frame,
                                 const IdealScale& ideal, float magnitude, float offset) {
  StoredScale scale;
  if (codec.nested) {
    scale.bits = nestedIndex(frame, ideal.scale);
  } else if (codec.rule == ScaleRule::Exponent) {
    const int biased = roundedLog2(magnitude) + 125;
    scale = {static_cast<std::uint32_t>(biased < 0 ? 0 : biased), 0,
             biased < 0 ? ScaleStatus::TooSmall : ScaleStatus::Stored};
  } else {
    const bool twoLevel = codec.rule == ScaleRule::TwoLevel;
    scale = roundScale(codec.scaleType, twoLevel ? frame.factor * ideal.scale : ideal.scale);
    if (scale.value == 0) {
      constexpr std::uint32_t kEighth = 0x20;  // In E4M3: what NVFP4's upstream writes for zero.
      scale.status = ScaleStatus::TooSmall;
      scale.bits += twoLevel ? kEighth : (ideal.blank || codec.followsGgml ? 0 : 1);
    } else if (!twoLevel && decodesFinitely(codec, scale.value, offset)) {
      return scale;
    }
  }
  if (ideal.blank) scale.status = ScaleStatus::Zero;
  // Rounding up can push the outermost level past the largest float.
  scale.value = scaleIn(codec, frame, scale.bits);
  while (!decodesFinitely(codec, scale.value, offset))
    scale.value = scaleIn(codec, frame, --scale.bits);
  return scale;
}

/// scale = peak / lowest level, max|w| / highest level, or (high − low) / highest level, by the
/// ScaleRule. These are the rules of ggml's `quantize_row_q4_0_ref`, `_q8_0_ref` and `_q4_1_ref`.
QS_INLINE Scaling scalingByRule(const Codec& codec, const ScaleFrame& frame,
                                const Extrema& extrema) {
  Scaling scaling;
  const float magnitude = extrema.magnitude();
  IdealScale ideal{magnitude, magnitude == 0};
  if (codec.rule == ScaleRule::Span) {
    ideal = idealSpanScale(codec, extrema, scaling);
  } else if (codec.rule == ScaleRule::SignedPeak) {
    const float zero = codec.followsGgml ? -0.0F : 0.0F;
    ideal.scale = ideal.blank ? zero : extrema.peak() * codec.perLow;
  } else if (codec.high != 1) {
    ideal.scale = magnitude / codec.high;
  }

  const StoredScale scale = storeScale(codec, frame, ideal, magnitude, scaling.step.offset);
  scaling.scaleBits = scale.bits;
  scaling.status = ideal.clipped ? ScaleStatus::TooLarge : scale.status;
  scaling.step.scale = scale.value;
  const bool held = scale.status == ScaleStatus::TooLarge ||
                    (scale.status == ScaleStatus::TooSmall && scale.value != 0);
  normalizeBy(scaling.step, codec.unroundedScale && !held ? ideal.scale : scale.value,
              codec.divides);
  // As in bitsandbytes, zero times infinity exceeds no threshold.
  if (ideal.blank && codec.zeroBlockGetsCodeZero) scaling.step.reciprocal = INFINITY;
  return scaling;
}

/// The same for a block in memory, whose order settles what its extrema leave open.
QS_INLINE Scaling scalingOfWeights(const Codec& codec, const ScaleFrame& frame, Extrema extrema,
                                   const float* weight) {
  if (orderMatters(codec, extrema)) {
    while (fabsf(*weight) != fabsf(extrema.low)) ++weight;
    settleOrder(codec, extrema, *weight);
  }
  return scalingByRule(codec, frame, extrema);
}

}  // namespace quantscope
