#pragma once

#include <cstddef>

#include "kernels/codec/search.h"
#include "kernels/families/super_blocks/super_format.h"

namespace quantscope {

// The search minimises Σ importance · (w − ŵ)² in three steps, of which ggml's
// `quantize_row_q4_K_ref` has the first two. Each group finds its ideal scale and offset; the
// largest of those decide d and m; and each group tries the small integers near its ideal by their
// true error. Only the middle step needs the groups to talk to each other.

// These are empirical, as the constants of codec/search.h are.
constexpr int kSparePercentPerBit = 2;
constexpr int kFewestFloatSubScales = 8;  ///< Of small floats, at least so many are tried,
constexpr int kSubScalesPerStride = 48;   ///< and further apart where they are large.

constexpr float kMostSubSteps = 256;  ///< Beyond every sub-scale, and safe to convert.
constexpr float kNegligibleScale = 0x1p-30F;

/// The window of exploreLines, in levels. Four levels gain more from clipping.
QS_INLINE float groupLeast(const Codec& codec) { return codec.bits == 2 ? -0.45F : -0.6F; }
QS_INLINE float groupMost(const Codec& codec) { return codec.bits == 2 ? 0.95F : 0.7F; }

template <bool kMayHaveOffset = true, typename ErrorEvaluator>
QS_INLINE Line idealLineOf(const Codec& codec, Extrema extrema, const ErrorEvaluator& evaluator) {
  // Far beyond what f16 scales reach, so nothing is lost, and nothing below can overflow.
  extrema = {clampTo(extrema.low, -kMostSafe, kMostSafe),
             clampTo(extrema.high, -kMostSafe, kMostSafe)};
  if (extrema.magnitude() == 0) return {};
  if (!kMayHaveOffset || !codec.hasOffset()) {
    return {codec.rule == ScaleRule::SignedPeak ? extrema.peak() * codec.perLow
                                                : extrema.magnitude() / codec.high};
  }
  // These records can only subtract.
  const float low = lesser(extrema.low, 0.0F) + 0.0F;
  Line best{(extrema.high - low) / codec.high, low};
  exploreLines(codec, best, groupLeast(codec), groupMost(codec),
               codec.breadth(evaluator.weighted()).fits, 0.0F, evaluator, best);
  return best;
}

/// Over some groups.
struct LargestIdeals {
  float scale = 0;
  float offset = 0;
  float magnitude = 0;  ///< Of the weights.

  QS_INLINE void include(const LargestIdeals& other) {
    scale = greater(scale, fabsf(other.scale));
    offset = greater(offset, fabsf(other.offset));
    magnitude = greater(magnitude, other.magnitude);
  }
};

QS_INLINE int attemptsOf(const Codec& codec) { return codec.effort == 1 ? 1 : 4; }

/// By more than the rounding of the sums can explain.
QS_INLINE bool clearlyLess(float error, float other) { return error < other * 0.9999F; }

/// d = largest ideal scale / its sub-scale, and m likewise. With a signed peak that sub-scale is
/// below the highest, so that the largest group can try larger scales too. Further attempts vary
/// `room` around 1 by empirical steps, so that the groups round differently.
QS_INLINE SuperScale superScaleFor(const Codec& codec, const SuperFormat& format,
                                   const LargestIdeals& largest, int attempt) {
  const int spare = codec.rule == ScaleRule::SignedPeak
                        ? (format.subHigh * codec.bits * kSparePercentPerBit + 50) / 100
                        : 0;
  const auto steps = static_cast<float>(format.subHigh - spare);
  const float room =
      1 + static_cast<float>(zigzag(attempt)) * (codec.hasOffset() ? 0.4F / steps : 0.03F);
  const auto store = [&](float ideal) {
    const StoredScale nearest = roundScale(ScaleType::F16, ideal * room / steps);
    // Among the subnormals, rounding down would clip the largest group badly.
    const bool coarse = nearest.bits < 0x400 && nearest.value * steps < ideal;
    return coarse ? stepOutward(ScaleType::F16, nearest, 1) : nearest;
  };
  SuperScale super{store(largest.scale), store(largest.offset)};
  if (super.offset.status == ScaleStatus::TooLarge) super.scale.status = ScaleStatus::TooLarge;
  if (largest.magnitude == 0) super.scale.status = ScaleStatus::Zero;
  if (largest.magnitude != 0 && largest.magnitude < 0x1p-24F * codec.high)
    super.scale.status = ScaleStatus::TooSmall;
  return super;
}

struct GroupChoice {
  SubScale sub;
  float error = 0;
};

QS_INLINE float inSteps(float value, float step) {
  return step == 0 ? 0.0F : clampTo(value / step, -kMostSubSteps, kMostSubSteps);
}

/// The stored numbers that a group tries, near its ideal line.
class SubScales {
 public:
  QS_INLINE SubScales(const Codec& codec, const SuperFormat& format, const Breadth& breadth,
                      const SuperScale& super, const Line& ideal)
      : codec_(codec),
        format_(format),
        breadth_(breadth),
        scale_(inSteps(ideal.scale, super.scale.value)),
        start_(static_cast<int>(scale_)) {
    if (codec.hasOffset()) {
      offset_ = inSteps(-ideal.offset, super.offset.value);
      slope_ = inSteps(super.scale.value * (codec.high / 2), super.offset.value);
    } else if (codec.rule == ScaleRule::SignedPeak) {
      start_ = static_cast<int>(roundToEven(scale_));
      flipped_ = static_cast<int>(roundToEven(scale_ * codec.low / codec.high));
      stride_ = scale_ < 0 ? -1 : 1;
    } else {
      // Floats lose nothing by a larger scale, and the sign is free: −128 is of no use.
      const int wide = 1 + start_ / kSubScalesPerStride;
      start_ = clampTo(start_ - 1, 1, format.subHigh - kFewestFloatSubScales);
      stride_ = start_ + breadth.stored * wide <= format.subHigh ? wide : 1;
    }
  }

  QS_INLINE SubScale at(int i) const {
    if (codec_.hasOffset()) {
      // Four scales, each with the offsets that best keep the middle level in its place.
      const int scale = start_ + zigzag(i & 3);
      const float wanted = offset_ + (static_cast<float>(scale) - scale_) * slope_;
      const float nearest = roundToEven(wanted);
      const int offset = static_cast<int>(nearest) + zigzag(i >> 2) * (wanted < nearest ? -1 : 1);
      return {held(scale), clampTo(offset, 0, format_.subHigh)};
    }
    const int away = ((breadth_.bothEnds ? i >> 1 : i) - breadth_.inward) * stride_;
    return {held(breadth_.bothEnds && i % 2 == 1 ? flipped_ - away : start_ + away), 0};
  }

 private:
  /// Zero would leave the candidate undefined; the first level of any other scale is as good.
  QS_INLINE int held(int scale) const {
    const int within = clampTo(scale, format_.subLow, format_.subHigh);
    return within == 0 ? 1 : within;
  }

  const Codec& codec_;
  const SuperFormat& format_;
  Breadth breadth_;
  float scale_;  ///< The ideals, in steps of d and m.
  float offset_ = 0;
  float slope_ = 0;  ///< Steps of the offset for each step of the scale.
  int start_;
  int flipped_ = 0;  ///< The start for the peak on the highest level.
  int stride_ = 0;
};

template <typename ErrorEvaluator>
QS_INLINE GroupChoice chooseSubScale(const Codec& codec, const SuperFormat& format,
                                     const SuperScale& super, const Line& ideal,
                                     const ErrorEvaluator& evaluator) {
  // Not every codebook has a zero level, so a group of zeros gets a zero scale.
  if (ideal.scale == 0 && ideal.offset == 0) return {};
  const Breadth breadth = codec.breadth(evaluator.weighted());
  const SubScales subScales(codec, format, breadth, super, ideal);
  const Winner winner = bestCandidate(evaluator, breadth.stored, [&](int i) {
    const SubScale sub = subScales.at(i);
    // As SuperScale::stepOf. With no scale at all, every level decodes to the offset; a tiny one
    // has the same error.
    const float step = super.scale.value * static_cast<float>(sub.scale);
    return candidateOf(-(super.offset.value * static_cast<float>(sub.offset)) + 0.0F,
                       step == 0 ? kNegligibleScale : step);
  });
  return {subScales.at(winner.index), winner.error};
}

/// Adds the groups' errors by neighbouring pairs, in place, as a GPU's team does.
inline float sumOfErrors(float* errors, std::size_t count) {
  for (std::size_t apart = 1; apart < count; apart *= 2) {
    for (std::size_t i = 0; i < count; i += 2 * apart) errors[i] += errors[i + apart];
  }
  return errors[0];
}

/// A searched super-block.
struct SuperChoice {
  SuperScale super;
  SubScale subs[16];
};

}  // namespace quantscope
