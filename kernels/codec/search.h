#pragma once

#include "kernels/codec/scale_rules.h"

// The search for a block's best scale and offset. It is written once, over a Judge that holds the
// block's weights and their importance:
//
//   float importance() const;  // Summed over the block.
//   template <Detail kDetail> void sweep(int count, Make make, Take take) const;
//
// `sweep` tries the Probe `make(i)` for each i below `count`, at most kMostProbes, and hands its
// Moments to `take(i, probe, moments)` in order. No probe of a sweep depends on another's outcome,
// so a GPU thread may try them in turn and a CPU may give one to each lane of a vector.
//
// All judges sum in one order, so that they choose alike: each 32 weights in turn from zero; those
// sums, by their number modulo 32, in turn into 32 partial sums; and those by neighbouring pairs.

namespace quantscope {

constexpr int kMostProbes = 32;

/// A weight x is tried as y = (x − origin) · reciprocal.
struct Probe {
  float origin = 0;
  float scale = 0;
  float reciprocal = 0;
};

QS_INLINE Probe probeOf(float origin, float scale) { return {origin, scale, 1.0F / scale}; }

enum class Detail { Error, ScaleFit, LineFit };

/// Sums over a block, weighted by importance, of the nearest levels l and the residuals r = y − l.
/// Residuals, unlike the weights themselves, do not cancel when the fit is good.
struct Moments {
  float rr = 0;
  float rl = 0;  ///< From ScaleFit on.
  float ll = 0;
  float r = 0;  ///< For LineFit.
  float l = 0;

  template <Detail kDetail>
  QS_INLINE void add(float importance, float normalized, float level) {
    const float residual = normalized - level;
    const float weighted = importance * residual;
    rr += weighted * residual;
    if (kDetail == Detail::Error) return;
    const float weightedLevel = importance * level;
    rl += weighted * level;
    ll += weightedLevel * level;
    if (kDetail == Detail::ScaleFit) return;
    r += weighted;
    l += weightedLevel;
  }

  QS_INLINE void add(const Moments& other) {
    rr += other.rr;
    rl += other.rl;
    ll += other.ll;
    r += other.r;
    l += other.l;
  }
};

/// A scale and offset of any precision.
struct Line {
  float scale = 0;
  float offset = 0;
  float error = INFINITY;
};

/// Keeps the first of the probes with the least error. NaN never wins.
struct Winner {
  int index = 0;
  float error = INFINITY;

  QS_INLINE void operator()(int i, const Probe& probe, const Moments& moments) {
    const float own = moments.rr * probe.scale * probe.scale;
    if (!(own < error)) return;
    index = i;
    error = own;
  }
};

/// The Winner of a sweep.
template <typename Judge, typename Make>
QS_INLINE Winner bestProbe(const Judge& judge, int count, const Make& make) {
  Winner winner;
  judge.template sweep<Detail::Error>(
      count, make,
      [&](int i, const Probe& probe, const Moments& moments) { winner(i, probe, moments); });
  return winner;
}

/// 0, 1, −1, 2, −2, ...
QS_INLINE int zigzag(int i) { return (i & 1) == 1 ? (i + 1) >> 1 : -(i >> 1); }

/// Tries scales over the codec's reach, and fits each by least squares to the levels it leads to.
/// The first round's scales are the same with any effort, and later rounds try those between them.
template <typename Judge>
QS_INLINE Line exploreScales(const Codec& codec, const Extrema& extrema, const Judge& judge,
                             int round) {
  // With lopsided levels and a signed scale, the peak may do better at either end.
  const int ends = codec.rule == ScaleRule::SignedPeak ? 2 : 1;
  const float peak = ends == 2 ? extrema.peak() : extrema.magnitude();
  const float stride = (codec.mostReach - codec.leastReach) * static_cast<float>(ends) /
                       static_cast<float>(kMostProbes * codec.effort);
  Line best;
  judge.template sweep<Detail::ScaleFit>(
      kMostProbes,
      [&](int i) {
        const int place = (i >> (ends - 1)) * codec.effort + round;
        const float reach = codec.leastReach + stride * static_cast<float>(place);
        const float level = reach * (ends == 2 && i % 2 == 0 ? codec.low : codec.high);
        return Probe{0, peak / level, level / peak};
      },
      [&](int, const Probe& probe, const Moments& sums) {
        const float stretch = sums.rl / sums.ll;
        const float error = (sums.rr - stretch * sums.rl) * probe.scale * probe.scale;
        if (error < best.error) best = {probe.scale + probe.scale * stretch, 0, error};
      });
  return best;
}

/// Tries `count` lines whose ends lie from `least` to `most` levels inside those of `around`, and
/// fits each by least squares. Offsets above `highestOffset` are not taken.
template <typename Judge>
QS_INLINE void exploreLines(const Codec& codec, const Line around, float least, float most,
                            int count, float highestOffset, const Judge& judge, Line& best) {
  const float total = judge.importance();
  const float stride = (most - least) / static_cast<float>(count);
  judge.template sweep<Detail::LineFit>(
      count,
      [&](int i) {
        // A lattice, which covers the square more evenly than a grid of as many points.
        const float below = least + stride * static_cast<float>(i);
        const float above =
            least + stride * static_cast<float>(i * (count == 16 ? 7 : 13) & (count - 1));
        const float scale = around.scale * codec.high / (codec.high + below + above);
        return probeOf(lesser(around.offset + below * scale, highestOffset), scale);
      },
      [&](int, const Probe& probe, const Moments& sums) {
        const float inverse = 1.0F / (total * sums.ll - sums.l * sums.l);
        float stretch = (total * sums.rl - sums.l * sums.r) * inverse;
        float shift = (sums.ll * sums.r - sums.l * sums.rl) * inverse;
        const bool sound =
            probe.origin + probe.scale * shift <= highestOffset && fabsf(stretch) < 0.5F;
        if (!sound) stretch = shift = 0;
        const float error =
            (sums.rr - stretch * sums.rl - shift * sums.r) * probe.scale * probe.scale;
        if (!(error < best.error)) return;
        best = {probe.scale + probe.scale * stretch, probe.origin + probe.scale * shift, error};
      });
}

template <typename Judge>
QS_INLINE Line exploreSpans(const Codec& codec, const Extrema& extrema, const Judge& judge) {
  const float most = (codec.mostReach - 1) * codec.high * 0.5F;
  const float least = (codec.leastReach - 1) * codec.high * 0.25F;
  const float near = (most - least) * 0.25F;
  Line best{(extrema.high - extrema.low) / codec.high, extrema.low};
  exploreLines(codec, best, least, most, kMostProbes, INFINITY, judge, best);
  exploreLines(codec, best, -near, near, kMostProbes / 2, INFINITY, judge, best);
  return best;
}

/// The stored scales and offsets near one pair, and before them those held so far.
struct Neighbourhood {
  std::uint32_t scaleBits = 0;
  std::uint32_t offsetBits = 0;
  int count = 0;
  int largestByte = 0;  ///< Where scales are bytes, which are few enough to try in turn.

  QS_INLINE Scaling at(const Codec& codec, const ScaleFrame& frame, const Scaling& held,
                       int i) const {
    if (i == 0) return held;
    Scaling scaling;
    if (largestByte != 0) {
      // Mostly smaller ones: clipping the peak a little is what usually pays.
      const int steps = i <= count / 4 ? i : count / 4 - i;
      scaling.scaleBits = clampTo(static_cast<int>(scaleBits) + steps, 0, largestByte);
    } else if (codec.hasOffset()) {
      scaling.scaleBits = scaleBits + zigzag((i - 1) % 3);
      scaling.offsetBits = offsetBits + zigzag((i - 1) / 3);
      scaling.step.origin = scaling.step.offset = scaleValue(codec.scaleType, scaling.offsetBits);
    } else {
      scaling.scaleBits = scaleBits + zigzag(i - 1);
    }
    // A step past the end of a type gives NaN or infinity, which cannot win.
    scaling.step.scale = scaleIn(codec, frame, scaling.scaleBits);
    return scaling;
  }
};

template <bool kMayHaveOffset, typename Judge>
QS_INLINE Neighbourhood whereToLook(const Codec& codec, const ScaleFrame& frame,
                                    const Extrema& extrema, const Scaling& held, const Judge& judge,
                                    int round) {
  if (!codec.nested) {
    if (codec.scaleType == ScaleType::E4M4) return {held.scaleBits, 0, kMostProbes, 0xFF};
    if (codec.scaleType == ScaleType::E8M0) return {held.scaleBits, 0, 4, 0xFE};
    if (codec.scaleType == ScaleType::E4M3) {
      const std::uint32_t unraised =
          roundScale(ScaleType::E4M3, frame.factor * (extrema.magnitude() / codec.high)).bits;
      return {unraised + 3, 0, 16, 0x7E};
    }
  }
  const Line line = kMayHaveOffset && codec.hasOffset()
                        ? exploreSpans(codec, extrema, judge)
                        : exploreScales(codec, extrema, judge, round);
  if (codec.nested) return {nestedIndex(frame, line.scale) + 1, 0, 8, 0xFF};
  return {roundScale(codec.scaleType, line.scale).bits,
          roundScale(codec.scaleType, line.offset).bits,
          codec.scaleType == ScaleType::BF16 ? 16 : 4};
}

/// One round of the search. `held` is the rule's scaling or the winner of the round before.
template <bool kMayHaveOffset, typename Judge>
QS_INLINE Scaling challenge(const Codec& codec, const ScaleFrame& frame, const Extrema& extrema,
                            const Scaling& held, const Judge& judge, int round) {
  const Neighbourhood near = whereToLook<kMayHaveOffset>(codec, frame, extrema, held, judge, round);
  const float importance = judge.importance();
  Winner winner;
  judge.template sweep<Detail::Error>(
      near.count,
      [&](int i) {
        const Step step = near.at(codec, frame, held, i).step;
        return probeOf(step.origin, step.scale);
      },
      [&](int i, const Probe& probe, const Moments& moments) {
        winner(i, probe, moments);
        if (i != 0) return;
        // Sums and decoding are rounded, so a rival must win by more than they can be off.
        const float noise = 0x1p-22F * extrema.magnitude() * sqrtf(importance);
        const float bar = greater(sqrtf(winner.error) * 0.99995F - noise, 0.0F);
        winner.error = bar * bar;
      });
  if (winner.index == 0) return held;
  Scaling scaling = near.at(codec, frame, held, winner.index);
  scaling.fate = held.fate;
  normalizeBy(scaling.step, scaling.step.scale, false);
  return scaling;
}

/// Never has more error than with less effort, or than the rule's scaling, which it keeps where
/// squares would not fit an f32.
template <bool kMayHaveOffset = true, typename Judge>
QS_INLINE Scaling scalingBySearch(const Codec& codec, const ScaleFrame& frame,
                                  const Extrema& extrema, const Judge& judge) {
  Scaling best = scalingByRule(codec, frame, extrema);
  if (best.fate == Fate::Zero || !squaresSafely(extrema.magnitude())) return best;
  for (int round = 0; round < codec.effort; ++round) {
    best = challenge<kMayHaveOffset>(codec, frame, extrema, best, judge, round);
  }
  return best;
}

}  // namespace quantscope
