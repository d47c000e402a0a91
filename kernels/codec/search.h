#pragma once

#include "kernels/codec/scale_rules.h"

// Minimises Σ importance · (w − level · scale − offset)² over a block. Each candidate scale and
// offset rounds the weights to levels, and is then refitted to those by least squares, as in ggml's
// `make_qx_quants` and `make_qkx2_quants`. The stored values around the best fit are tried last.
//
// An ErrorEvaluator holds the block's weights and their importance:
//
//   bool weighted() const;     // Or else every importance is 1.
//   float importance() const;  // Summed over the block.
//   template <Detail kDetail> void evaluate(int count, Make make, Take take) const;
//
// `evaluate` tries `make(i)` for each i below `count`, and hands its Moments to
// `take(i, candidate, moments)` in order. No candidate depends on another's outcome, so a GPU
// thread may try them in turn and a CPU may give one to each lane of a vector.
//
// All evaluators sum in one order, so that they choose alike: each 32 weights in turn from zero;
// those sums, by their number modulo 32, in turn into 32 partial sums; and those pairwise.

namespace quantscope {

// Where the searches look is this project's own empirical choice, and follows no upstream. The test
// Search.ReachesItsMarks holds it to libggml's SQNR on normal and Student-t weights.
constexpr float kOuterShare = 0.5F;    ///< Of the reach, for each end of a span, outwards
constexpr float kInnerShare = 0.25F;   ///< and inwards.
constexpr float kSecondShare = 0.25F;  ///< Of the first window, for each side of the second.
constexpr float kMostStretch = 0.5F;   ///< A refit that changes the scale by more is not trusted.

// Sums and decoding are rounded, so a candidate must win by more than they can be off.
constexpr float kWinningRatio = 0.99995F;   ///< Of the root of the error.
constexpr float kDecodingNoise = 0x1p-22F;  ///< Of the largest weight.

/// Where point `i` of a rank-1 lattice lies across a square, which it covers more evenly than a
/// grid does. It has 8, 16 or 32 points.
QS_INLINE int latticeRow(int i, int count) {
  return (count == 8 ? 3 * i + 1 : (count == 16 ? 7 : 13) * i) & (count - 1);
}

/// Steps from a scale's byte: first up, and then down.
QS_INLINE int byteStep(int i, const Breadth& breadth) {
  const int outward = breadth.stored - 1 - breadth.inward;
  return i <= outward ? i : outward - i;
}

/// A weight x is tried as y = (x − origin) · reciprocal.
struct Candidate {
  float origin = 0;
  float scale = 0;
  float reciprocal = 0;
};

QS_INLINE Candidate candidateOf(float origin, float scale) { return {origin, scale, 1.0F / scale}; }

QS_INLINE Candidate candidateByReciprocal(float reciprocal) {
  return {0, 1.0F / reciprocal, reciprocal};
}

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

/// Keeps the first of the candidates with the least error. NaN never wins.
struct Winner {
  int index = 0;
  float error = INFINITY;

  QS_INLINE void operator()(int i, const Candidate& candidate, const Moments& moments) {
    const float own = moments.rr * candidate.scale * candidate.scale;
    if (!(own < error)) return;
    index = i;
    error = own;
  }
};

template <typename ErrorEvaluator, typename Make>
QS_INLINE Winner bestCandidate(const ErrorEvaluator& evaluator, int count, const Make& make) {
  Winner winner;
  evaluator.template evaluate<Detail::Error>(
      count, make, [&](int i, const Candidate& candidate, const Moments& moments) {
        winner(i, candidate, moments);
      });
  return winner;
}

/// 0, 1, −1, 2, −2, ...
QS_INLINE int zigzag(int i) { return (i & 1) == 1 ? (i + 1) >> 1 : -(i >> 1); }

/// The levels that exploreScales puts a block's peak on. The first round's are the same with any
/// effort, and later rounds try those between them.
class PeakLevels {
 public:
  QS_INLINE PeakLevels(const Codec& codec, const Breadth& breadth, int round)
      : ends_(breadth.bothEnds ? 2 : 1),
        even_(codec.rule == ScaleRule::SignedPeak ? codec.low : codec.high),
        odd_(breadth.bothEnds ? codec.high : even_),
        least_(codec.leastReach) {
    // One end also covers the larger scales of the other.
    if (!breadth.bothEnds) least_ *= (codec.high / fabsf(even_) + 1) / 2;
    stride_ =
        (codec.mostReach - least_) * static_cast<float>(ends_) / static_cast<float>(breadth.fits);
    least_ += stride_ * static_cast<float>(round) / static_cast<float>(codec.effort);
  }

  QS_INLINE float at(int i) const {
    return (least_ + stride_ * static_cast<float>(i >> (ends_ - 1))) * (i % 2 == 0 ? even_ : odd_);
  }

 private:
  int ends_;
  float even_;
  float odd_;
  float least_;
  float stride_ = 0;
};

/// Tries scales over the codec's reach. The least-squares refit of each is scale · (1 + Σrl / Σll).
template <typename ErrorEvaluator>
QS_INLINE Line exploreScales(const Codec& codec, const Extrema& extrema,
                             const ErrorEvaluator& evaluator, int round) {
  const Breadth breadth = codec.breadth(evaluator.weighted());
  const PeakLevels levels(codec, breadth, round);
  const float perPeak =
      1.0F / (codec.rule == ScaleRule::SignedPeak ? extrema.peak() : extrema.magnitude());
  Line best;
  evaluator.template evaluate<Detail::ScaleFit>(
      breadth.fits, [=](int i) { return candidateByReciprocal(levels.at(i) * perPeak); },
      [&](int, const Candidate& candidate, const Moments& sums) {
        const float stretch = sums.rl / sums.ll;
        const float error = (sums.rr - stretch * sums.rl) * candidate.scale * candidate.scale;
        if (error < best.error) best = {candidate.scale + candidate.scale * stretch, 0, error};
      });
  return best;
}

/// Tries `count` lines whose ends lie from `least` to `most` levels inside those of `around`, and
/// fits each by least squares. Offsets above `highestOffset` are not taken.
template <typename ErrorEvaluator>
QS_INLINE void exploreLines(const Codec& codec, const Line around, float least, float most,
                            int count, float highestOffset, const ErrorEvaluator& evaluator,
                            Line& best) {
  const float total = evaluator.importance();
  const float stride = (most - least) / static_cast<float>(count);
  const float perSpan = 1.0F / (around.scale * codec.high);
  evaluator.template evaluate<Detail::LineFit>(
      count,
      [&](int i) {
        const float below = least + stride * static_cast<float>(i);
        const float above = least + stride * static_cast<float>(latticeRow(i, count));
        Candidate candidate = candidateByReciprocal((codec.high + below + above) * perSpan);
        candidate.origin = lesser(around.offset + below * candidate.scale, highestOffset);
        return candidate;
      },
      [&](int, const Candidate& candidate, const Moments& sums) {
        const float inverse = 1.0F / (total * sums.ll - sums.l * sums.l);
        float stretch = (total * sums.rl - sums.l * sums.r) * inverse;
        float shift = (sums.ll * sums.r - sums.l * sums.rl) * inverse;
        const bool sound = candidate.origin + candidate.scale * shift <= highestOffset &&
                           fabsf(stretch) < kMostStretch;
        if (!sound) stretch = shift = 0;
        const float error =
            (sums.rr - stretch * sums.rl - shift * sums.r) * candidate.scale * candidate.scale;
        if (!(error < best.error)) return;
        best = {candidate.scale + candidate.scale * stretch,
                candidate.origin + candidate.scale * shift, error};
      });
}

template <typename ErrorEvaluator>
QS_INLINE Line exploreSpans(const Codec& codec, const Extrema& extrema,
                            const ErrorEvaluator& evaluator) {
  const float most = (codec.mostReach - 1) * codec.high * kOuterShare;
  const float least = (codec.leastReach - 1) * codec.high * kInnerShare;
  const float near = (most - least) * kSecondShare;
  Line best{(extrema.high - extrema.low) / codec.high, extrema.low};
  const int fits = codec.breadth(evaluator.weighted()).fits;
  exploreLines(codec, best, least, most, fits, INFINITY, evaluator, best);
  exploreLines(codec, best, -near, near, fits / 2, INFINITY, evaluator, best);
  return best;
}

/// The stored scales and offsets near one pair, and before them those held so far.
struct Neighbourhood {
  std::uint32_t scaleBits = 0;
  std::uint32_t offsetBits = 0;
  Breadth breadth;
  int largestByte = 0;  ///< Where scales are bytes, which are few enough to try in turn.

  QS_INLINE Scaling at(const Codec& codec, const ScaleFrame& frame, const Scaling& held,
                       int i) const {
    if (i == 0) return held;
    Scaling scaling;
    if (largestByte != 0) {
      scaling.scaleBits =
          clampTo(static_cast<int>(scaleBits) + byteStep(i, breadth), 0, largestByte);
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

template <bool kMayHaveOffset, typename ErrorEvaluator>
QS_INLINE Neighbourhood neighbourhoodOf(const Codec& codec, const ScaleFrame& frame,
                                        const Extrema& extrema, const Scaling& held,
                                        const ErrorEvaluator& evaluator, int round) {
  const Breadth breadth = codec.breadth(evaluator.weighted());
  if (!codec.nested) {
    if (codec.scaleType == ScaleType::E4M4) return {held.scaleBits, 0, breadth, 0xFF};
    if (codec.scaleType == ScaleType::E8M0) return {held.scaleBits, 0, breadth, 0xFE};
    if (codec.scaleType == ScaleType::E4M3) {
      const std::uint32_t unraised =
          roundScale(ScaleType::E4M3, frame.factor * (extrema.magnitude() / codec.high)).bits;
      return {unraised + 3, 0, breadth, 0x7E};
    }
  }
  const Line line = kMayHaveOffset && codec.hasOffset()
                        ? exploreSpans(codec, extrema, evaluator)
                        : exploreScales(codec, extrema, evaluator, round);
  if (codec.nested) return {nestedIndex(frame, line.scale) + 1, 0, breadth, 0xFF};
  return {roundScale(codec.scaleType, line.scale).bits,
          roundScale(codec.scaleType, line.offset).bits, breadth};
}

/// One round of the search. `held` is the rule's scaling or the winner of the round before.
template <bool kMayHaveOffset, typename ErrorEvaluator>
QS_INLINE Scaling searchRound(const Codec& codec, const ScaleFrame& frame, const Extrema& extrema,
                              const Scaling& held, const ErrorEvaluator& evaluator, int round) {
  const Neighbourhood near =
      neighbourhoodOf<kMayHaveOffset>(codec, frame, extrema, held, evaluator, round);
  const float importance = evaluator.importance();
  Winner winner;
  evaluator.template evaluate<Detail::Error>(
      near.breadth.stored,
      [&](int i) {
        const Step step = near.at(codec, frame, held, i).step;
        return candidateOf(step.origin, step.scale);
      },
      [&](int i, const Candidate& candidate, const Moments& moments) {
        winner(i, candidate, moments);
        if (i != 0) return;
        const float noise = kDecodingNoise * extrema.magnitude() * sqrtf(importance);
        const float bar = greater(sqrtf(winner.error) * kWinningRatio - noise, 0.0F);
        winner.error = bar * bar;
      });
  if (winner.index == 0) return held;
  Scaling scaling = near.at(codec, frame, held, winner.index);
  scaling.status = held.status;
  normalizeBy(scaling.step, scaling.step.scale, false);
  return scaling;
}

/// Never has more error than with less effort, or than the rule's scaling, which it keeps where
/// squares would not fit an f32.
template <bool kMayHaveOffset = true, typename ErrorEvaluator>
QS_INLINE Scaling scalingBySearch(const Codec& codec, const ScaleFrame& frame,
                                  const Extrema& extrema, const ErrorEvaluator& evaluator) {
  Scaling best = scalingByRule(codec, frame, extrema);
  if (best.status == ScaleStatus::Zero || !squaresSafely(extrema.magnitude())) return best;
  for (int round = 0; round < codec.effort; ++round) {
    best = searchRound<kMayHaveOffset>(codec, frame, extrema, best, evaluator, round);
  }
  return best;
}

}  // namespace quantscope
