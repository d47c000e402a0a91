#pragma once

#include <cstddef>

#include "kernels/codec/search.h"

namespace quantscope {

constexpr int kSuperBlockSize = 256;
constexpr int kLongestSuperRecord = 212;

/// Codes lie in runs of this many, one in each of as many consecutive bytes.
constexpr int kRunLength = 16;

/// Some bits of a number within a record. They lie within one aligned pair of bytes.
struct Spot {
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
  Spot scale;
  Spot offset;
  Spot runs[kSuperBlockSize / kRunLength][2];
  Spot subScales[16][2];
  Spot subOffsets[16][2];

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
  const auto both = [&](const Spot* spots) {
    return spots[0].read(record) | spots[1].read(record);
  };
  Step step;
  step.scale = halfToFloat(format.scale.read(record)) *
               static_cast<float>(format.subScaleValue(both(format.subScales[group])));
  step.offset = -(halfToFloat(format.offset.read(record)) *
                  static_cast<float>(both(format.subOffsets[group])));
  return step;
}

// The search has three steps. Each group says which line it would like; the largest wishes decide
// the super-block's two numbers; and each group tries the small integers near its wish, judged by
// their true error. Only the middle step needs the groups to talk to each other.

template <bool kMayHaveOffset = true, typename Judge>
QS_INLINE Line wishOfGroup(const Codec& codec, Extrema extrema, const Judge& judge) {
  // Far beyond what f16 scales reach, so nothing is lost, and nothing below can overflow.
  extrema = {clampTo(extrema.low, -0x1p40F, 0x1p40F), clampTo(extrema.high, -0x1p40F, 0x1p40F)};
  if (extrema.magnitude() == 0) return {};
  if (!kMayHaveOffset || !codec.hasOffset()) {
    return {codec.rule == ScaleRule::SignedPeak ? extrema.peak() * codec.perLow
                                                : extrema.magnitude() / codec.high};
  }
  // These records can only subtract.
  const float low = lesser(extrema.low, 0.0F) + 0.0F;
  Line best{(extrema.high - low) / codec.high, low};
  exploreLines(codec, best, -0.45F, 0.75F, kMostProbes / 2, 0.0F, judge, best);
  return best;
}

/// The largest of some groups' wishes.
struct Wishes {
  float scale = 0;
  float offset = 0;
  float magnitude = 0;  ///< Of the weights.

  QS_INLINE void include(const Wishes& other) {
    scale = greater(scale, fabsf(other.scale));
    offset = greater(offset, fabsf(other.offset));
    magnitude = greater(magnitude, other.magnitude);
  }
};

QS_INLINE int attemptsOf(const Codec& codec) { return codec.effort == 1 ? 1 : 4; }

/// By more than the rounding of the sums can explain.
QS_INLINE bool clearlyLess(float error, float other) { return error < other * 0.9999F; }

/// Each attempt puts the integers' steps elsewhere.
QS_INLINE SuperScale superScaleFor(const Codec& codec, const SuperFormat& format,
                                   const Wishes& wishes, int attempt) {
  const auto steps = static_cast<float>(format.subHigh);
  const float room =
      1 + static_cast<float>(zigzag(attempt)) * (codec.hasOffset() ? 0.4F / steps : 0.03F);
  const auto store = [&](float largest) {
    const StoredScale nearest = roundScale(ScaleType::F16, largest * room / steps);
    // Among the subnormals, rounding down would clip the largest group badly.
    const bool coarse = nearest.bits < 0x400 && nearest.value * steps < largest;
    return coarse ? stepOutward(ScaleType::F16, nearest, 1) : nearest;
  };
  SuperScale super{store(wishes.scale), store(wishes.offset)};
  if (super.offset.fate == Fate::TooLarge) super.scale.fate = Fate::TooLarge;
  if (wishes.magnitude == 0) super.scale.fate = Fate::Zero;
  if (wishes.magnitude != 0 && wishes.magnitude < 0x1p-24F * codec.high)
    super.scale.fate = Fate::TooSmall;
  return super;
}

struct GroupChoice {
  SubScale sub;
  float error = 0;
};

template <typename Judge>
QS_INLINE GroupChoice chooseSubScale(const Codec& codec, const SuperFormat& format,
                                     const SuperScale& super, const Line& wish,
                                     const Judge& judge) {
  const auto inSteps = [](float value, float step) {
    return step == 0 ? 0.0F : clampTo(value / step, -256.0F, 256.0F);
  };
  const float scale = inSteps(wish.scale, super.scale.value);
  const float offset = inSteps(-wish.offset, super.offset.value);
  const bool signedPeak = codec.rule == ScaleRule::SignedPeak;
  // For the peak on the highest level instead of the lowest.
  const float flipped = signedPeak ? scale * codec.low / codec.high : scale;

  // Copies, and choices without branches, so that a CPU can make the probes in the lanes of a
  // vector.
  const bool hasOffset = codec.hasOffset();
  const int subLow = format.subLow;
  const int subHigh = format.subHigh;
  const int whole = static_cast<int>(scale);
  const int wholeOffset = static_cast<int>(offset);
  const int nearest = static_cast<int>(roundToEven(scale));
  const int nearestFlipped = static_cast<int>(roundToEven(flipped));
  const int outward = scale < 0 ? -1 : 1;
  // Floats lose nothing by a larger scale, and the sign is free: −128 is of no use.
  const int first = clampTo(whole - 1, 1, subHigh - 8);
  const int stride = first + kMostProbes * (1 + whole / 48) <= subHigh ? 1 + whole / 48 : 1;

  const auto candidate = [=](int i) {
    const int besideOffset = whole + zigzag(i & 3);
    const int atEitherEnd = (i & 1) == 0 ? nearest + zigzag(i >> 1) * outward
                                         : nearestFlipped - zigzag(i >> 1) * outward;
    const int wanted = hasOffset ? besideOffset : (signedPeak ? atEitherEnd : first + i * stride);
    const int held = clampTo(wanted, subLow, subHigh);
    // Zero would leave the probe undefined; the first level of any other scale is as good.
    return SubScale{held == 0 ? 1 : held,
                    clampTo(hasOffset ? wholeOffset + zigzag(i >> 2) : 0, 0, subHigh)};
  };
  // Not every codebook has a zero level, so a group of zeros gets a zero scale.
  if (wish.scale == 0 && wish.offset == 0) return {};
  const Winner winner = bestProbe(
      judge, hasOffset ? kMostProbes / 2 : kMostProbes,
      [candidate, d = super.scale.value, m = super.offset.value](int i) {
        const SubScale sub = candidate(i);
        // As SuperScale::stepOf. With no scale at all, every level decodes to the offset; a tiny
        // one judges the same.
        const float step = d * static_cast<float>(sub.scale);
        return probeOf(-(m * static_cast<float>(sub.offset)) + 0.0F, step == 0 ? 0x1p-30F : step);
      });
  return {candidate(winner.index), winner.error};
}

/// A searched super-block.
struct SuperChoice {
  SuperScale super;
  SubScale subs[16];
};

/// The whole search on one thread. `judgeOf(group)` gives each group's Judge.
template <typename JudgeOf>
SuperChoice searchSuperBlock(const Codec& codec, const SuperFormat& format, const Extrema* extrema,
                             const JudgeOf& judgeOf) {
  Line lines[16];
  Wishes wishes;
  for (int group = 0; group < format.groups(); ++group) {
    lines[group] = wishOfGroup(codec, extrema[group], judgeOf(group));
    wishes.include({lines[group].scale, lines[group].offset, extrema[group].magnitude()});
  }
  SuperChoice best;
  float leastError = 0;
  for (int attempt = 0; attempt < attemptsOf(codec); ++attempt) {
    SuperChoice choice{superScaleFor(codec, format, wishes, attempt)};
    float errors[16] = {};
    for (int group = 0; group < format.groups(); ++group) {
      const GroupChoice own =
          chooseSubScale(codec, format, choice.super, lines[group], judgeOf(group));
      choice.subs[group] = own.sub;
      errors[group] = own.error;
    }
    for (int apart = 1; apart < 16; apart *= 2) {
      for (int i = 0; i < 16; i += 2 * apart) errors[i] += errors[i + apart];
    }
    if (attempt > 0 && !clearlyLess(errors[0], leastError)) continue;
    best = choice;
    leastError = errors[0];
  }
  return best;
}

}  // namespace quantscope
