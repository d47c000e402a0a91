#pragma once

#include "kernels/families/lattice/nearest.h"
#include "kernels/numbers/scale_types.h"

// The encoder of the lattice types. It settles d first, and then tries sub-scales as they will be
// stored. A span's error does not fall smoothly towards one best scale, so each trial is also
// another chance to lie close to the grid. At last d is fitted to the codes.

namespace quantscope {

/// Sums of a power of two of terms, in the order in which a GPU's threads exchange them.
template <int kCount>
QS_INLINE float sumByHalves(const float* terms) {
  if constexpr (kCount == 1) {
    return terms[0];
  } else {
    float sums[kCount / 2];
    for (int i = 0; i < kCount / 2; ++i) sums[i] = terms[i] + terms[i + kCount / 2];
    return sumByHalves<kCount / 2>(sums);
  }
}

/// How well the levels v of some codes fit their targets t.
struct Overlap {
  float products = 0;  ///< Σ importance · t · v
  float squares = 0;   ///< Σ importance · v²

  /// The weighted squared error, less what it would be at a scale of zero.
  QS_INLINE float errorAt(float scale) const { return scale * (scale * squares - 2 * products); }
};

struct SpanChoice {
  SpanCode code;
  Overlap overlap = {};  ///< With d as the scale.
};

/// Fitted on normal, heavy-tailed and real weights.
struct LatticeTuning {
  float spread;  ///< The root mean square of the widest span, in units of the top scale,
  float reach;   ///< and the most that its large weights may be.
  int trials;    ///< The sub-scales that are tried on the grid.
};

QS_INLINE constexpr LatticeTuning tuningOf(LatticeKind kind) {
  switch (kind) {
    case LatticeKind::Iq1S:
      return {0.77F, 1.2F, 3};
    case LatticeKind::Iq1M:
      return {0.81F, 1.12F, 3};
    case LatticeKind::Iq2Xxs:
      return {18.9F, 34, 4};
    case LatticeKind::Iq2Xs:
      return {19.9F, 34, 5};
    case LatticeKind::Iq2S:
      return {19.9F, 39, 4};
    case LatticeKind::Iq3Xxs:
      return {23.5F, 36.5F, 5};
    default:
      return {5.8F, 9.1F, 4};
  }
}

/// Ranks a span's sub-scales without a look at the grid. Each weight takes its nearest level.
template <LatticeKind kKind>
class SubScaleRanking {
 public:
  QS_INLINE SubScaleRanking(const GroupGoal* goals, float d) {
    constexpr LatticeType type = latticeTypeOf(kKind);
    constexpr GridLevels levels = type.levels;
    float perScale[kCount];
    float errors[kCount] = {};
    QS_IN_LANES
    for (int s = 0; s < kCount; ++s) perScale[s] = 1 / (d * type.multiple(s) * levels.step);
    constexpr float kLowest = static_cast<float>(levels.lowest) / levels.step;
    for (int i = 0; i < type.span; ++i) {
      const float target = goals[i / kLatticeGroup].targets[i % kLatticeGroup];
      const float importance = goals[i / kLatticeGroup].importances[i % kLatticeGroup];
      QS_IN_LANES
      for (int s = 0; s < kCount; ++s) {
        const float rank = target * perScale[s] - kLowest;
        const float miss = rank - roundToEven(clampTo(rank, 0.0F, levels.count - 1.0F));
        errors[s] += importance * miss * miss;
      }
    }
    QS_IN_LANES
    for (int s = 0; s < kCount; ++s) {
      const float error = errors[s] * type.multiple(s) * type.multiple(s);
      keys_[s] = (bitsOf(error) & ~kSignBit & ~(kCount - 1U)) | s;
    }
  }

  /// The most promising of those that are left.
  QS_INLINE int take() {
    std::uint32_t least = ~0U;
    QS_IN_LANES
    for (const std::uint32_t key : keys_) least = key < least ? key : least;
    QS_IN_LANES
    for (std::uint32_t& key : keys_) key = key == least ? ~0U : key;
    return static_cast<int>(least % kCount);
  }

 private:
  static constexpr int kCount = latticeTypeOf(kKind).topSubScale() + 1;

  std::uint32_t keys_[kCount];  ///< An error, with its sub-scale in place of its last bits.
};

template <LatticeKind kKind>
class SpanSearch {
 public:
  QS_INLINE void aim(const float* weights, const float* importances) {
    constexpr LatticeType type = latticeTypeOf(kKind);
    float totals[kLatticeGroup] = {};
    float squares[kLatticeGroup] = {};
    float cubes[kLatticeGroup] = {};
    float peaks[kLatticeGroup] = {};
    for (int i = 0; i < kGroups; ++i) {
      const GroupGoal& goal = goals_[i] =
          // NOLINTNEXTLINE(bugprone-implicit-widening-of-multiplication-result): within a block.
          goalOf(type, weights + i * kLatticeGroup, importances + i * kLatticeGroup);
      QS_IN_LANES
      for (int j = 0; j < kLatticeGroup; ++j) {
        const float square = goal.importances[j] * goal.targets[j] * goal.targets[j];
        totals[j] += goal.importances[j];
        squares[j] += square;
        cubes[j] += square * fabsf(goal.targets[j]);
        peaks[j] = greater(peaks[j], fabsf(goal.targets[j]));
      }
    }
    const float square = greater(sumByHalves<kLatticeGroup>(squares), FLT_MIN);
    wanted_ = greater(sqrtf(square / sumByHalves<kLatticeGroup>(totals)) / tuningOf(kKind).spread,
                      sumByHalves<kLatticeGroup>(cubes) / square / tuningOf(kKind).reach);
    // Where one massive input outweighs the span, its weight belongs on the highest level.
    float peak = 0;
    for (const float own : peaks) peak = greater(peak, own);
    wanted_ = lesser(wanted_, peak / (type.levels.highest + type.shift(0)));
  }

  /// The top scale, if this is the widest span of its block.
  QS_INLINE float wanted() const { return wanted_; }

  /// `d` is above zero.
  template <typename Scanner>
  QS_INLINE SpanChoice search(const Scanner& scanner, float d) const {
    SubScaleRanking<kKind> ranking(goals_, d);
    SpanChoice best;
    QS_ROLLED
    for (int trial = 0; trial < tuningOf(kKind).trials; ++trial) {
      const SpanChoice choice = attempt(scanner, d, ranking.take());
      if (trial == 0 || choice.overlap.errorAt(d) < best.overlap.errorAt(d)) best = choice;
    }
    return best;
  }

 private:
  static constexpr int kGroups = latticeTypeOf(kKind).groupsPerSpan();

  template <typename Scanner>
  QS_INLINE SpanChoice attempt(const Scanner& scanner, float d, int subScale) const {
    constexpr LatticeType type = latticeTypeOf(kKind);
    constexpr int kShifts = type.shiftSpan > 0 ? 2 : 1;
    constexpr int kTogether = type.shiftSpan > 0 ? type.shiftSpan / kLatticeGroup : kGroups;
    const float multiple = type.multiple(subScale);
    const float scale = d * multiple;
    SpanChoice choice{{subScale}};
    QS_ROLLED
    for (int first = 0; first < kGroups; first += kTogether) {
      Overlap best;
      QS_ROLLED
      for (int shift = 0; shift < kShifts; ++shift) {
        GroupCode codes[kTogether];
        const Overlap overlap = encode<kTogether>(scanner, goals_ + first, 1 / scale, shift, codes);
        if (shift > 0 && !(overlap.errorAt(scale) < best.errorAt(scale))) continue;
        best = overlap;
        for (int i = 0; i < kTogether; ++i) choice.code.groups[first + i] = codes[i];
      }
      choice.overlap.products += best.products * multiple;
      choice.overlap.squares += best.squares * multiple * multiple;
    }
    return choice;
  }

  template <int kCount, typename Scanner>
  QS_INLINE static Overlap encode(const Scanner& scanner, const GroupGoal* goals, float perScale,
                                  int shift, GroupCode* codes) {
    constexpr LatticeType type = latticeTypeOf(kKind);
    float products[kLatticeGroup] = {};
    float squares[kLatticeGroup] = {};
    QS_ROLLED
    for (int i = 0; i < kCount; ++i) {
      codes[i] = nearestCode<kKind>(scanner, goals[i], perScale, shift);
      float values[kLatticeGroup];
      gridValuesOf(type, scanner.grid, codes[i], values);
      QS_IN_LANES
      for (int j = 0; j < kLatticeGroup; ++j) {
        const float value = values[j] + type.shift(shift);
        products[j] += goals[i].importances[j] * value * goals[i].targets[j];
        squares[j] += goals[i].importances[j] * value * value;
      }
    }
    return {sumByHalves<kLatticeGroup>(products), sumByHalves<kLatticeGroup>(squares)};
  }

  GroupGoal goals_[kGroups];
  float wanted_;
};

/// The d to search with, given the largest scale that a span wants.
template <LatticeKind kKind>
QS_INLINE float firstBlockScale(float wanted) {
  constexpr LatticeType type = latticeTypeOf(kKind);
  constexpr float kSmallestHalf = 0x1p-24F;
  const float d = wanted / type.multiple(type.topSubScale());
  return roundScale(ScaleType::F16, greater(d, kSmallestHalf)).value;
}

/// The d of least error. No level but IQ1's is near zero, so a block of zeros needs a d of zero.
QS_INLINE StoredScale fittedBlockScale(const Overlap& overlap) {
  StoredScale d = roundScale(ScaleType::F16, greater(overlap.products / overlap.squares, 0));
  if (d.value != 0) return d;
  return {.status = overlap.products > 0 ? ScaleStatus::TooSmall : ScaleStatus::Zero};
}

/// Fills a record with 256 weights.
template <LatticeKind kKind, typename Scanner>
QS_INLINE ScaleStatus encodeLatticeBlock(const Scanner& scanner, const float* weights,
                                         const float* importances, std::byte* record) {
  constexpr LatticeType type = latticeTypeOf(kKind);
  constexpr int kSpans = type.spans();
  SpanSearch<kKind> spans[kSpans];
  float wanted = 0;
  for (int i = 0; i < kSpans; ++i) {
    // NOLINTNEXTLINE(bugprone-implicit-widening-of-multiplication-result): within a block.
    spans[i].aim(weights + i * type.span, importances + i * type.span);
    wanted = greater(wanted, spans[i].wanted());
  }
  const float first = firstBlockScale<kKind>(wanted);
  float products[kSpans];
  float squares[kSpans];
  std::memset(record, 0, type.recordBytes);
  for (int i = 0; i < kSpans; ++i) {
    const SpanChoice choice = spans[i].search(scanner, first);
    putSpan(type, i, choice.code, PutInRecord{record});
    products[i] = choice.overlap.products;
    squares[i] = choice.overlap.squares;
  }
  const StoredScale d =
      fittedBlockScale({sumByHalves<kSpans>(products), sumByHalves<kSpans>(squares)});
  putBlockScale(type, d.bits, PutInRecord{record});
  return d.status;
}

}  // namespace quantscope
