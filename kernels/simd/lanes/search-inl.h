// codec/search.h with one block in each lane. That file says why the search goes as it does.
#if defined(QUANTSCOPE_SIMD_LANE_SEARCH) == defined(HWY_TARGET_TOGGLE)
#ifdef QUANTSCOPE_SIMD_LANE_SEARCH
#undef QUANTSCOPE_SIMD_LANE_SEARCH
#else
#define QUANTSCOPE_SIMD_LANE_SEARCH
#endif

#include <hwy/highway.h>

#include "kernels/simd/lanes/evaluator-inl.h"
#include "kernels/simd/lanes/scale_rules-inl.h"

HWY_BEFORE_NAMESPACE();
namespace quantscope::simd::HWY_NAMESPACE {

struct LaneLine {
  Vector scale;
  Vector offset;
  Vector error;

  HWY_INLINE void keepIfBetter(const LaneLine& other) {
    const Mask better = other.error < error;
    scale = pick(better, other.scale, scale);
    offset = pick(better, other.offset, offset);
    error = pick(better, other.error, error);
  }
};

HWY_INLINE LaneLine untried(Vector scale, Vector offset) {
  return {scale, offset, splat(INFINITY)};
}

HWY_INLINE LaneLine exploreScalesInLanes(const Codec& codec, const LaneExtrema& extrema,
                                         const LaneEvaluator& evaluator, std::size_t first,
                                         int round) {
  const PeakLevels levels(codec, evaluator.breadth(), round);
  const Vector perPeak =
      splat(1.0F) / (codec.rule == ScaleRule::SignedPeak ? extrema.peak() : extrema.magnitude());
  LaneLine best = untried(splat(0.0F), splat(0.0F));
  evaluator.evaluateFits(
      first, evaluator.breadth().fits,
      [&](int i) HWY_ATTR { return laneCandidateByReciprocal(splat(levels.at(i)) * perPeak); },
      [&](int, const LaneCandidate& candidate, const LaneMoments& sums) HWY_ATTR {
        const Vector stretch = sums.rl / sums.ll;
        best.keepIfBetter({candidate.scale + candidate.scale * stretch, splat(0.0F),
                           (sums.rr - stretch * sums.rl) * candidate.scale * candidate.scale});
      });
  return best;
}

/// Explores around `best`.
HWY_FLATTEN inline void exploreLinesInLanes(const Codec& codec, float least, float most, int count,
                                            float highestOffset, const LaneEvaluator& evaluator,
                                            std::size_t first, LaneLine& best) {
  const LaneLine around = best;
  const Vector total = evaluator.importance(first);
  const Vector highest = splat(highestOffset);
  const float stride = (most - least) / static_cast<float>(count);
  const Vector perSpan = splat(1.0F) / (around.scale * splat(codec.high));
  evaluator.evaluateFits(
      first, count,
      [&](int i) HWY_ATTR {
        const float under = least + stride * static_cast<float>(i);
        const float over = least + stride * static_cast<float>(latticeRow(i, count));
        LaneCandidate candidate =
            laneCandidateByReciprocal(splat(codec.high + under + over) * perSpan);
        candidate.origin = lesserOf(around.offset + splat(under) * candidate.scale, highest);
        return candidate;
      },
      [&](int, const LaneCandidate& candidate, const LaneMoments& sums) HWY_ATTR {
        const Vector inverse = splat(1.0F) / (total * sums.ll - sums.l * sums.l);
        Vector stretch = (total * sums.rl - sums.l * sums.r) * inverse;
        Vector shift = (sums.ll * sums.r - sums.l * sums.rl) * inverse;
        const Mask sound = hn::And(candidate.origin + candidate.scale * shift <= highest,
                                   hn::Abs(stretch) < splat(kMostStretch));
        stretch = hn::IfThenElseZero(sound, stretch);
        shift = hn::IfThenElseZero(sound, shift);
        const Vector left = sums.rr - stretch * sums.rl - shift * sums.r;
        best.keepIfBetter({candidate.scale + candidate.scale * stretch,
                           candidate.origin + candidate.scale * shift,
                           left * candidate.scale * candidate.scale});
      });
}

HWY_INLINE LaneLine exploreSpansInLanes(const Codec& codec, const LaneExtrema& extrema,
                                        const LaneEvaluator& evaluator, std::size_t first) {
  const float most = (codec.mostReach - 1) * codec.high * kOuterShare;
  const float least = (codec.leastReach - 1) * codec.high * kInnerShare;
  const float near = (most - least) * kSecondShare;
  LaneLine best = untried((extrema.high - extrema.low) / splat(codec.high), extrema.low);
  const int fits = evaluator.breadth().fits;
  exploreLinesInLanes(codec, least, most, fits, INFINITY, evaluator, first, best);
  exploreLinesInLanes(codec, -near, near, fits / 2, INFINITY, evaluator, first, best);
  return best;
}

/// What a block stores.
struct LaneBits {
  IntVector scale;
  IntVector offset;
};

/// Keeps the first of the candidates with the least error.
struct LaneWinner {
  LaneBits bits;
  Vector error;

  HWY_INLINE void offer(const LaneBits& rival, const Vector& itsError) {
    const Mask better = itsError < error;
    bits = {pick(better, rival.scale, bits.scale), pick(better, rival.offset, bits.offset)};
    error = pick(better, itsError, error);
  }
};

/// The middle of the Neighbourhood.
HWY_INLINE LaneBits neighbourhoodInLanes(const Codec& codec, const LaneExtrema& extrema,
                                         const LaneBits& rule, const LaneEvaluator& evaluator,
                                         std::size_t first, int round) {
  if (codec.scaleType == ScaleType::E4M4) return rule;
  const LaneLine line = codec.hasOffset()
                            ? exploreSpansInLanes(codec, extrema, evaluator, first)
                            : exploreScalesInLanes(codec, extrema, evaluator, first, round);
  return {roundScales(codec.scaleType, line.scale), roundScales(codec.scaleType, line.offset)};
}

/// Its candidate `i`, counted from 1.
HWY_INLINE LaneBits neighbourOf(const Codec& codec, const LaneBits& middle, int i,
                                const Breadth& breadth) {
  if (codec.scaleType == ScaleType::E4M4) {
    return {clamped(middle.scale + splat(byteStep(i, breadth)), 0, 0xFF), splat(0)};
  }
  if (!codec.hasOffset()) return {middle.scale + splat(zigzag(i - 1)), splat(0)};
  return {middle.scale + splat(zigzag((i - 1) % 3)), middle.offset + splat(zigzag((i - 1) / 3))};
}

/// What a candidate's error must be below. It is zero for blocks that keep the rule's scaling.
HWY_INLINE Vector barFor(Vector ruleError, Vector magnitude, Vector importance, IntVector status) {
  const Vector noise = splat(kDecodingNoise) * magnitude * hn::Sqrt(importance);
  const Vector root = hn::Sqrt(lesserOf(ruleError, splat(INFINITY)));
  const Vector bar = greaterOf(root * splat(kWinningRatio) - noise, splat(0.0F));
  const Mask blank = hn::RebindMask(Floats(), status == splat(static_cast<int>(ScaleStatus::Zero)));
  return hn::IfThenElseZero(hn::AndNot(blank, isOrdinary(magnitude)), bar * bar);
}

HWY_FLATTEN inline void searchBlocks(const SearchInput& run, std::size_t blockSize,
                                     const Extrema* allExtrema, std::size_t count,
                                     Scalings& scalings) {
  const Codec& codec = run.codec;
  const ScaleType type = codec.scaleType;
  const LaneEvaluator evaluator(run, blockSize, count);
  const Breadth breadth = evaluator.breadth();
  const auto searchRound = [&](std::size_t first, int round) HWY_ATTR {
    const LaneExtrema extrema = load(allExtrema + first);
    LaneBits candidates[kMostCandidates];
    candidates[0] = {load(scalings.scaleBits + first), load(scalings.offsetBits + first)};
    const LaneBits middle =
        neighbourhoodInLanes(codec, extrema, candidates[0], evaluator, first, round);
    LaneWinner winner{candidates[0], splat(0.0F)};
    evaluator.evaluateErrors(
        first, breadth.stored,
        [&](int i) HWY_ATTR {
          if (i > 0) candidates[i] = neighbourOf(codec, middle, i, breadth);
          const LaneBits& bits = candidates[i];
          const Vector origin = codec.hasOffset() ? scaleValues(type, bits.offset) : splat(0.0F);
          return laneCandidateOf(origin, scaleValues(type, bits.scale));
        },
        [&](int i, const Vector& error) HWY_ATTR {
          if (i > 0) return winner.offer(candidates[i], error);
          winner.error = barFor(error, extrema.magnitude(), evaluator.importance(first),
                                load(scalings.statuses + first));
        });

    const LaneBits& best = winner.bits;
    const Vector scale = scaleValues(type, best.scale);
    store(best.scale, scalings.scaleBits + first);
    store(scale, scalings.scales + first);
    storeDivisors(scale, false, scalings, first);
    if (!codec.hasOffset()) return;
    store(best.offset, scalings.offsetBits + first);
    store(scaleValues(type, best.offset), scalings.offsets + first);
    store(scaleValues(type, best.offset), scalings.origins + first);
  };
  for (std::size_t first = 0; first < count; first += lanes()) {
    for (int round = 0; round < codec.effort; ++round) searchRound(first, round);
  }
}

}  // namespace quantscope::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
