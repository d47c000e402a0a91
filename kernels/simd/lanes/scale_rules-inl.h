// codec/scale_rules.h with one block in each lane.
#if defined(QUANTSCOPE_SIMD_LANE_RULES) == defined(HWY_TARGET_TOGGLE)
#ifdef QUANTSCOPE_SIMD_LANE_RULES
#undef QUANTSCOPE_SIMD_LANE_RULES
#else
#define QUANTSCOPE_SIMD_LANE_RULES
#endif

#include <hwy/highway.h>

#include "kernels/simd/lanes/block_lanes.h"
#include "kernels/simd/lanes/numbers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace quantscope::simd::HWY_NAMESPACE {

struct LaneExtrema {
  Vector low;
  Vector high;

  HWY_INLINE Vector magnitude() const { return hn::Max(hn::Abs(low), hn::Abs(high)); }
  HWY_INLINE Vector peak() const { return pick(high > negated(low), high, low); }
};

HWY_INLINE LaneExtrema load(const Extrema* from) {
  LaneExtrema extrema;
  hn::LoadInterleaved2(Floats(), &from->low, extrema.low, extrema.high);
  return extrema;
}

/// squaresSafely, but for zero.
HWY_INLINE Mask isOrdinary(Vector magnitude) {
  return hn::And(magnitude >= splat(kLeastSafe), magnitude <= splat(kMostSafe));
}

/// normalizeBy, for the blocks from `first` on.
HWY_INLINE void storeDivisors(Vector divisor, bool divides, Scalings& scalings, std::size_t first) {
  const Vector reciprocal = pick(isZero(divisor), splat(0.0F), splat(1.0F) / divisor);
  const IntVector dividing =
      divides ? splat(1) : pick(hn::Abs(reciprocal) <= splat(FLT_MAX), splat(0), splat(1));
  store(pick(isZero(divisor), splat(1.0F), divisor), scalings.divisors + first);
  store(reciprocal, scalings.reciprocals + first);
  store(pick(isZero(divisor), splat(0), dividing), scalings.divides + first);
}

/// Below this a number is rounded to the type, and not clipped.
inline float roomIn(ScaleType type) {
  if (type == ScaleType::E4M4) return kE4M4Overflow;
  return type == ScaleType::F16 ? kLargestHalf : FLT_MAX;
}

/// The bits of a block's offset, as idealSpanScale settles them.
HWY_INLINE IntVector offsetBitsFor(const Codec& codec, Vector low) {
  if (codec.followsGgml) return roundScales(codec.scaleType, low);
  const IntVector nearest = roundScales(codec.scaleType, low + splat(0.0F));
  const IntVector lower = nearest + pick(low < splat(0.0F), splat(1), splat(-1));
  return pick(scaleValues(codec.scaleType, nearest) <= low, nearest, lower);
}

inline bool applyRuleInLanes(const Codec& given, const Extrema* allExtrema, std::size_t count,
                             Scalings& scalings) {
  if (!hasPlainScales(given)) {
    std::fill_n(scalings.statuses, count, Scalings::kOpen);
    return false;
  }
  const Codec codec = given;  // Which no store can change.
  const Vector room = splat(roomIn(codec.scaleType));
  bool settled = true;
  for (std::size_t first = 0; first < count; first += lanes()) {
    const LaneExtrema extrema = load(allExtrema + first);
    Mask usual = isOrdinary(extrema.magnitude());
    IntVector offsetBits = splat(0);
    Vector offset = splat(-0.0F);
    Vector origin = splat(0.0F);
    Vector ideal;
    if (codec.rule == ScaleRule::Span) {
      usual = hn::And(usual, hn::Abs(extrema.low) < room);
      if (codec.followsGgml) usual = hn::AndNot(isZero(extrema.low), usual);
      offsetBits = offsetBitsFor(codec, extrema.low);
      offset = scaleValues(codec.scaleType, offsetBits);
      origin = codec.followsGgml ? extrema.low : offset;
      ideal = (extrema.high - origin) / splat(codec.high);
    } else if (codec.rule == ScaleRule::SignedPeak) {
      if (codec.followsGgml) usual = hn::AndNot(extrema.high == negated(extrema.low), usual);
      ideal = extrema.peak() * splat(codec.perLow);
    } else {
      ideal = extrema.magnitude() / splat(codec.high);
    }

    const IntVector scaleBits = roundScales(codec.scaleType, ideal);
    const Vector scale = scaleValues(codec.scaleType, scaleBits);
    usual = hn::AndNot(isZero(scale), hn::And(usual, hn::Abs(ideal) < room));
    settled &= hn::AllFalse(Floats(), hn::AndNot(usual, hn::FirstN(Floats(), count - first)));
    store(pick(usual, splat(static_cast<int>(ScaleStatus::Stored)), splat(Scalings::kOpen)),
          scalings.statuses + first);
    store(scaleBits, scalings.scaleBits + first);
    store(offsetBits, scalings.offsetBits + first);
    store(scale, scalings.scales + first);
    store(offset, scalings.offsets + first);
    store(origin, scalings.origins + first);
    storeDivisors(codec.unroundedScale ? ideal : scale, codec.divides, scalings, first);
  }
  return settled;
}

}  // namespace quantscope::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
