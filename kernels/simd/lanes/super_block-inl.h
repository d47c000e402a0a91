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
    exploreLinesInLanes(codec, groupLeast(codec), groupMost(codec), evaluator.breadth().fits, 0.0F,
                        evaluator, first, best);
  } else if (codec.rule == ScaleRule::SignedPeak) {
    best.scale = extrema.peak() * splat(codec.perLow);
  } else {
    best.scale = extrema.magnitude() / splat(codec.high);
  }
  const Mask blank = isZero(extrema.magnitude());
  return untried(hn::IfThenZeroElse(blank, best.scale), hn::IfThenZeroElse(blank, best.offset));
}

HWY_INLINE Vector inSteps(Vector value, Vector step) {
  return hn::IfThenZeroElse(isZero(step), within(value / step, kMostSubSteps));
}

/// SubScales, with a group in each lane.
class LaneSubScales {
 public:
  HWY_INLINE LaneSubScales(const Codec& codec, const SuperFormat& format, const Breadth& breadth,
                           const Vector& d, const Vector& m, const LaneLine& ideal)
      : scale_(inSteps(ideal.scale, d)),
        start_(hn::ConvertTo(Ints(), scale_)),
        codec_(codec),
        format_(format),
        breadth_(breadth) {
    if (codec.hasOffset()) {
      offset_ = inSteps(negated(ideal.offset), m);
      slope_ = inSteps(d * splat(codec.high / 2), m);
    } else if (codec.rule == ScaleRule::SignedPeak) {
      start_ = nearestInts(scale_);
      flipped_ = nearestInts(scale_ * splat(codec.low) / splat(codec.high));
      stride_ = pick(scale_ < splat(0.0F), splat(-1), splat(1));
    } else {
      const IntVector wide =
          splat(1) + hn::ConvertTo(Ints(), hn::ConvertTo(Floats(), start_) /
                                               splat(float{kSubScalesPerStride}));
      start_ = clamped(start_ - splat(1), 1, format.subHigh - kFewestFloatSubScales);
      stride_ =
          pick(below(start_ + splat(breadth.stored) * wide, format.subHigh + 1), wide, splat(1));
    }
  }

  HWY_INLINE LaneBits at(int i) const {
    if (codec_.hasOffset()) {
      const IntVector scale = start_ + splat(zigzag(i & 3));
      const Vector wanted = offset_ + (hn::ConvertTo(Floats(), scale) - scale_) * slope_;
      const IntVector nearest = nearestInts(wanted);
      const int away = zigzag(i >> 2);
      const IntVector offset =
          nearest + pick(wanted < hn::ConvertTo(Floats(), nearest), splat(-away), splat(away));
      return {held(scale), clamped(offset, 0, format_.subHigh)};
    }
    const IntVector away = splat((breadth_.bothEnds ? i >> 1 : i) - breadth_.inward) * stride_;
    return {held(breadth_.bothEnds && i % 2 == 1 ? flipped_ - away : start_ + away), splat(0)};
  }

 private:
  HWY_INLINE IntVector held(IntVector scale) const {
    const IntVector within = clamped(scale, format_.subLow, format_.subHigh);
    return hn::IfThenElse(within == splat(0), splat(1), within);
  }

  Vector scale_;
  Vector offset_ = splat(0.0F);
  Vector slope_ = splat(0.0F);
  IntVector start_;
  IntVector flipped_ = splat(0);
  IntVector stride_ = splat(0);
  const Codec& codec_;
  const SuperFormat& format_;
  Breadth breadth_;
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

HWY_FLATTEN inline void chooseSubScales(const Codec& codec, const SuperFormat& format,
                                        const LaneEvaluator& evaluator, std::size_t first,
                                        GroupTable& groups) {
  const Vector scale = load(groups.idealScales + first);
  const Vector offset = load(groups.idealOffsets + first);
  const Vector d = load(groups.superScales + first);
  const Vector m = load(groups.superOffsets + first);
  const LaneSubScales candidates(codec, format, evaluator.breadth(), d, m, untried(scale, offset));
  LaneBits subs[kMostCandidates];
  LaneWinner winner{candidates.at(0), splat(INFINITY)};
  evaluator.evaluateErrors(
      first, evaluator.breadth().stored,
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
