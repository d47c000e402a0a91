// families/super_blocks/search.h with one group in each lane. That file explains the search.
#if defined(QUANTSCOPE_SIMD_LANE_SUPER_BLOCK) == defined(HWY_TARGET_TOGGLE)
#ifdef QUANTSCOPE_SIMD_LANE_SUPER_BLOCK
#undef QUANTSCOPE_SIMD_LANE_SUPER_BLOCK
#else
#define QUANTSCOPE_SIMD_LANE_SUPER_BLOCK
#endif

#include <hwy/highway.h>

#include "kernels/simd/lanes/search-inl.h"

HWY_BEFORE_NAMESPACE();
namespace quantscope::simd::HWY_NAMESPACE {

HWY_INLINE LaneLine idealLinesOf(const Codec& codec, LaneExtrema extrema,
                                 const LaneEvaluator& evaluator, std::size_t first) {
  extrema = {within(extrema.low, kMostSafe), within(extrema.high, kMostSafe)};
  const Vector zero = splat(0.0F);
  LaneLine best = untried(zero, zero);
  if (codec.hasOffset()) {
    best.offset = lesserOf(extrema.low, zero) + zero;
    best.scale = (extrema.high - best.offset) / splat(codec.high);
    exploreLinesInLanes(codec, kGroupLeast, kGroupMost, kMostCandidates / 2, 0.0F, evaluator, first,
                        best);
  } else if (codec.rule == ScaleRule::SignedPeak) {
    best.scale = extrema.peak() * splat(codec.perLow);
  } else {
    best.scale = extrema.magnitude() / splat(codec.high);
  }
  const Mask blank = isZero(extrema.magnitude());
  return untried(hn::IfThenZeroElse(blank, best.scale), hn::IfThenZeroElse(blank, best.offset));
}

/// The candidates of chooseSubScale.
class SubScaleCandidates {
 public:
  /// The ideal scale and offset are in steps of the super-block's two numbers.
  HWY_INLINE SubScaleCandidates(const Codec& codec, const SuperFormat& format, const Vector& scale,
                                const Vector& offset)
      : codec_(codec), format_(format) {
    const IntVector whole = hn::ConvertTo(Ints(), scale);
    if (codec.hasOffset()) {
      start_ = whole;
      second_ = hn::ConvertTo(Ints(), offset);
    } else if (codec.rule == ScaleRule::SignedPeak) {
      start_ = nearestInts(scale);
      second_ = nearestInts(scale * splat(codec.low) / splat(codec.high));
      stride_ = pick(scale < splat(0.0F), splat(-1), splat(1));
    } else {
      start_ = clamped(whole - splat(1), 1, format.subHigh - kFewestFloatSubScales);
      stride_ = splat(1) + hn::ConvertTo(Ints(), hn::ConvertTo(Floats(), whole) /
                                                     splat(float{kSubScalesPerStride}));
      const Mask fits = below(start_ + splat(kMostCandidates) * stride_, format.subHigh + 1);
      stride_ = pick(fits, stride_, splat(1));
    }
  }

  int count() const { return codec_.hasOffset() ? kMostCandidates / 2 : kMostCandidates; }

  HWY_INLINE LaneBits at(int i) const {
    IntVector wanted;
    IntVector offset = splat(0);
    if (codec_.hasOffset()) {
      wanted = start_ + splat(zigzag(i & 3));
      offset = clamped(second_ + splat(zigzag(i >> 2)), 0, format_.subHigh);
    } else if (codec_.rule == ScaleRule::SignedPeak) {
      const IntVector away = splat(zigzag(i >> 1)) * stride_;
      wanted = (i & 1) == 0 ? start_ + away : second_ - away;
    } else {
      wanted = start_ + splat(i) * stride_;
    }
    const IntVector held = clamped(wanted, format_.subLow, format_.subHigh);
    return {hn::IfThenElse(held == splat(0), splat(1), held), offset};
  }

 private:
  IntVector start_;
  IntVector second_ = splat(0);  ///< The start of the offsets, or of the flipped scales.
  IntVector stride_ = splat(0);
  const Codec& codec_;
  const SuperFormat& format_;
};

/// For the groups of a run: their ideals, their super-blocks' d and m, and what they choose.
struct alignas(64) GroupTable {
  float idealScales[Scalings::kCapacity];
  float idealOffsets[Scalings::kCapacity];
  float superScales[Scalings::kCapacity];
  float superOffsets[Scalings::kCapacity];
  std::int32_t subScales[Scalings::kCapacity];
  std::int32_t subOffsets[Scalings::kCapacity];
  float errors[Scalings::kCapacity];
};

HWY_INLINE Vector inSteps(Vector value, Vector step) {
  return hn::IfThenZeroElse(isZero(step), within(value / step, kMostSubSteps));
}

HWY_FLATTEN inline void chooseSubScales(const Codec& codec, const SuperFormat& format,
                                        const LaneEvaluator& evaluator, std::size_t first,
                                        GroupTable& groups) {
  const Vector scale = load(groups.idealScales + first);
  const Vector offset = load(groups.idealOffsets + first);
  const Vector d = load(groups.superScales + first);
  const Vector m = load(groups.superOffsets + first);
  const SubScaleCandidates candidates(codec, format, inSteps(scale, d),
                                      inSteps(negated(offset), m));
  LaneBits subs[kMostCandidates];
  LaneWinner winner{candidates.at(0), splat(INFINITY)};
  evaluator.evaluateErrors(
      first, candidates.count(),
      [&](int i) HWY_ATTR {
        subs[i] = candidates.at(i);
        const Vector step = d * hn::ConvertTo(Floats(), subs[i].scale);
        const Vector origin = splat(0.0F) - m * hn::ConvertTo(Floats(), subs[i].offset);
        return laneCandidateOf(origin, pick(isZero(step), splat(kNegligibleScale), step));
      },
      [&](int i, const Vector& error) HWY_ATTR { winner.offer(subs[i], error); });
  const Mask blank = hn::And(isZero(scale), isZero(offset));
  store(pick(blank, splat(0), winner.bits.scale), groups.subScales + first);
  store(pick(blank, splat(0), winner.bits.offset), groups.subOffsets + first);
  store(hn::IfThenZeroElse(blank, winner.error), groups.errors + first);
}

inline void searchSuperBlocks(const SearchInput& run, const SuperFormat& format,
                              const Extrema* extrema, std::size_t count, SuperChoice* choices) {
  constexpr std::size_t kMost = kRunSize / kSuperBlockSize;
  const Codec& codec = run.codec;
  const auto each = static_cast<std::size_t>(format.groups());
  const LaneEvaluator evaluator(run, format.groupSize, count * each);
  GroupTable groups{};
  for (std::size_t first = 0; first < count * each; first += lanes()) {
    const LaneLine ideal = idealLinesOf(codec, load(extrema + first), evaluator, first);
    store(ideal.scale, groups.idealScales + first);
    store(ideal.offset, groups.idealOffsets + first);
  }
  LargestIdeals largest[kMost];
  for (std::size_t block = 0; block < count; ++block) {
    for (std::size_t i = block * each; i < (block + 1) * each; ++i) {
      largest[block].include(
          {groups.idealScales[i], groups.idealOffsets[i], extrema[i].magnitude()});
    }
  }

  float leastErrors[kMost] = {};
  for (int attempt = 0; attempt < attemptsOf(codec); ++attempt) {
    SuperScale supers[kMost];
    for (std::size_t block = 0; block < count; ++block) {
      supers[block] = superScaleFor(codec, format, largest[block], attempt);
      std::fill_n(groups.superScales + block * each, each, supers[block].scale.value);
      std::fill_n(groups.superOffsets + block * each, each, supers[block].offset.value);
    }
    for (std::size_t first = 0; first < count * each; first += lanes()) {
      chooseSubScales(codec, format, evaluator, first, groups);
    }
    for (std::size_t block = 0; block < count; ++block) {
      const float error = sumOfErrors(groups.errors + block * each, each);
      if (attempt > 0 && !clearlyLess(error, leastErrors[block])) continue;
      leastErrors[block] = error;
      choices[block].super = supers[block];
      for (std::size_t i = 0; i < each; ++i) {
        choices[block].subs[i] = {groups.subScales[block * each + i],
                                  groups.subOffsets[block * each + i]};
      }
    }
  }
}

}  // namespace quantscope::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
