#pragma once

#include <cstddef>

#include "kernels/codec/search.h"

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

// The search minimises Σ importance · (w − ŵ)² in three steps, of which ggml's
// `quantize_row_q4_K_ref` has the first two. Each group finds its ideal scale and offset; the
// largest of those decide d and m; and each group tries the small integers near its ideal by their
// true error. Only the middle step needs the groups to talk to each other.

// These are empirical, as the constants of codec/search.h are.
constexpr float kGroupLeast = -0.45F;  ///< The window of exploreLines, in levels.
constexpr float kGroupMost = 0.75F;
constexpr int kFewestFloatSubScales = 8;  ///< Of small floats, at least so many are tried,
constexpr int kSubScalesPerStride = 48;   ///< and further apart where they are large.

constexpr float kMostSubSteps = 256;  ///< Beyond every sub-scale, and safe to convert.
constexpr float kNegligibleScale = 0x1p-30F;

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
  exploreLines(codec, best, kGroupLeast, kGroupMost, kMostCandidates / 2, 0.0F, evaluator, best);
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

/// d = room · largest ideal scale / highest sub-scale, and m likewise. Further attempts vary `room`
/// around 1 by empirical steps, so that the groups round differently.
QS_INLINE SuperScale superScaleFor(const Codec& codec, const SuperFormat& format,
                                   const LargestIdeals& largest, int attempt) {
  const auto steps = static_cast<float>(format.subHigh);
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

template <typename ErrorEvaluator>
QS_INLINE GroupChoice chooseSubScale(const Codec& codec, const SuperFormat& format,
                                     const SuperScale& super, const Line& ideal,
                                     const ErrorEvaluator& evaluator) {
  const auto inSteps = [](float value, float step) {
    return step == 0 ? 0.0F : clampTo(value / step, -kMostSubSteps, kMostSubSteps);
  };
  const float scale = inSteps(ideal.scale, super.scale.value);
  const float offset = inSteps(-ideal.offset, super.offset.value);
  const bool signedPeak = codec.rule == ScaleRule::SignedPeak;
  // For the peak on the highest level instead of the lowest.
  const float flipped = signedPeak ? scale * codec.low / codec.high : scale;

  // Copies, and choices without branches, so that a CPU can make candidates in vector lanes.
  const bool hasOffset = codec.hasOffset();
  const int subLow = format.subLow;
  const int subHigh = format.subHigh;
  const int whole = static_cast<int>(scale);
  const int wholeOffset = static_cast<int>(offset);
  const int nearest = static_cast<int>(roundToEven(scale));
  const int nearestFlipped = static_cast<int>(roundToEven(flipped));
  const int outward = scale < 0 ? -1 : 1;
  // Floats lose nothing by a larger scale, and the sign is free: −128 is of no use.
  const int first = clampTo(whole - 1, 1, subHigh - kFewestFloatSubScales);
  const int wide = 1 + whole / kSubScalesPerStride;
  const int stride = first + kMostCandidates * wide <= subHigh ? wide : 1;

  const auto subScaleAt = [=](int i) {
    const int besideOffset = whole + zigzag(i & 3);
    const int atEitherEnd = (i & 1) == 0 ? nearest + zigzag(i >> 1) * outward
                                         : nearestFlipped - zigzag(i >> 1) * outward;
    const int wanted = hasOffset ? besideOffset : (signedPeak ? atEitherEnd : first + i * stride);
    const int held = clampTo(wanted, subLow, subHigh);
    // Zero would leave the candidate undefined; the first level of any other scale is as good.
    return SubScale{held == 0 ? 1 : held,
                    clampTo(hasOffset ? wholeOffset + zigzag(i >> 2) : 0, 0, subHigh)};
  };
  // Not every codebook has a zero level, so a group of zeros gets a zero scale.
  if (ideal.scale == 0 && ideal.offset == 0) return {};
  const Winner winner =
      bestCandidate(evaluator, hasOffset ? kMostCandidates / 2 : kMostCandidates,
                    [subScaleAt, d = super.scale.value, m = super.offset.value](int i) {
                      const SubScale sub = subScaleAt(i);
                      // As SuperScale::stepOf. With no scale at all, every level decodes to the
                      // offset; a tiny one has the same error.
                      const float step = d * static_cast<float>(sub.scale);
                      return candidateOf(-(m * static_cast<float>(sub.offset)) + 0.0F,
                                         step == 0 ? kNegligibleScale : step);
                    });
  return {subScaleAt(winner.index), winner.error};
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
