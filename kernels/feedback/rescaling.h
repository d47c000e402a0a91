#pragma once

#include <type_traits>

#include "kernels/feedback/group_scale.h"

// A scale that was searched for the weights has lost its luck once feedback has moved them. So the
// sweep takes a group at a time, runs through it with each of many scales, and keeps the least
// loss.

#ifdef __CUDA_ARCH__
#define QS_UNROLL_ON_GPU _Pragma("unroll")
#else
#define QS_UNROLL_ON_GPU
#endif

namespace quantscope {

constexpr int kFanWidth = 32;  ///< The scales that are tried side by side.
constexpr int kLargestGroup = 64;
constexpr int kFanRounds = 2;  ///< The last looks closely around the best so far.

/// The weights that share a scale, if the sweep chooses that scale anew, and else 1.
int rescaledSpanOf(const CodedWeights& rows, std::int64_t rowLength);

/// Calls `visit` with the span and the coding as constants.
template <typename Visit>
auto withSpanAndCoding(int span, Coding coding, const Visit& visit) {
  const auto withSpan = [&](auto known) {
    if (span == 16) return visit(std::integral_constant<int, 16>(), known);
    if (span == 32) return visit(std::integral_constant<int, 32>(), known);
    return visit(std::integral_constant<int, kLargestGroup>(), known);
  };
  if (coding == Coding::Affine) return withSpan(std::integral_constant<Coding, Coding::Affine>());
  if (coding == Coding::Codebook)
    return withSpan(std::integral_constant<Coding, Coding::Codebook>());
  return withSpan(std::integral_constant<Coding, Coding::SmallFloat>());
}

/// The weights of one scale, in the order of the solver's columns.
struct ScaledGroup {
  const float* weights;
  const float* targets;  ///< With the feedback of all groups that are done.
  const float* shares;   ///< [j][i]: what an error in column i adds to the target of column j.
  const float* costs;
};

/// The scales that one group tries.
class ScaleFan {
 public:
  QS_INLINE ScaleFan(const CodeMap& map, const StoredWeight& stored, Extrema extrema)
      : map_(map),
        store_(map, stored),
        extrema_(extrema),
        start_(store_.nearest({stored.scale, stored.offset})) {}

  /// The first is the stored one, so that it wins a tie.
  QS_INLINE GroupScale candidate(int round, int lane, const GroupScale& best) const {
    if (round == 0 && lane == 0) return start_;
    // Steps by the plastic number's reciprocals cover a square evenly, however many there are.
    const auto index = static_cast<float>(round * kFanWidth + lane);
    const float u = fractionOf(index * 0.7548777F);
    const float v = fractionOf(index * 0.5698403F);
    const Line wanted = round + 1 < kFanRounds ? wide(u, v, lane) : close(best, u, v);
    const GroupScale nearest = store_.nearest(wanted);
    const float magnitude = fabsf(nearest.scale);
    return magnitude >= kLeastSafe && magnitude <= kMostSafe ? nearest : start_;
  }

 private:
  // Empirical, in levels: how far inside its weights a group with an offset may end.
  static constexpr float kLeastInset = -0.4F;
  static constexpr float kMostInset = 0.7F;
  static constexpr float kCloseness = 0.25F;  ///< The last round's share of the range.

  QS_INLINE static float fractionOf(float value) {
    return value - static_cast<float>(static_cast<int>(value));
  }

  QS_INLINE Line wide(float u, float v, int lane) const {
    const Codec& codec = map_.codec;
    if (codec.hasOffset()) {
      const float low = codec.packing == Packing::Runs ? lesser(extrema_.low, 0.0F) : extrema_.low;
      const float level = (extrema_.high - low) / codec.high;
      const auto inset = [](float at) { return kLeastInset + at * (kMostInset - kLeastInset); };
      return {level * (1 - (inset(u) + inset(v)) / codec.high), low + level * inset(u)};
    }
    const float reach = map_.leastReach + u * (map_.mostReach - map_.leastReach);
    if (codec.rule != ScaleRule::SignedPeak) return {extrema_.magnitude() / (codec.high * reach)};
    return {extrema_.peak() / ((lane % 2 == 0 ? codec.high : codec.low) * reach)};
  }

  QS_INLINE Line close(const GroupScale& best, float u, float v) const {
    const Codec& codec = map_.codec;
    if (!codec.hasOffset()) {
      return {best.scale * (1 + (u - 0.5F) * kCloseness * (map_.mostReach - map_.leastReach))};
    }
    const float width = 2 * kCloseness * (kMostInset - kLeastInset) * best.scale;
    return {best.scale - (u + v - 1) * width / codec.high, best.offset + (u - 0.5F) * width};
  }

  const CodeMap& map_;
  ScaleStore store_;
  Extrema extrema_;
  GroupScale start_;
};

/// The nearest levels. Several lanes take no branch and read no table, so that they make a vector.
template <Coding kCoding, int kLanes>
QS_INLINE void roundToLevels(const Codec& codec, const Codebook& book, float* values) {
  if constexpr (kCoding == Coding::Codebook && kLanes > 1) {
    float levels[kLanes];
    for (int l = 0; l < kLanes; ++l) levels[l] = book.levels[0];
    for (int rank = 1; rank < codec.codeCount(); ++rank) {
      const float threshold = book.thresholds[rank - 1];
      const float level = book.levels[rank];
      for (int l = 0; l < kLanes; ++l) levels[l] = values[l] > threshold ? level : levels[l];
    }
    for (int l = 0; l < kLanes; ++l) values[l] = levels[l];
  } else {
    const float low = codec.low;
    const float high = codec.high;
    const SmallFloat smallFloat = codec.smallFloat;
    for (int l = 0; l < kLanes; ++l) {
      if (kCoding == Coding::Affine) values[l] = roundToEven(clampTo(values[l], low, high));
      if (kCoding == Coding::Codebook) values[l] = codebookCode(codec, book, values[l]).level;
      if (kCoding == Coding::SmallFloat) values[l] = smallFloatCode(smallFloat, values[l]).level;
    }
  }
}

/// A sweep through one group for each of some scales.
template <int kSpan, int kLanes>
struct Trials {
  float scales[kLanes];
  float offsets[kLanes];
  float errors[kSpan][kLanes];
  float losses[kLanes];  ///< Of the misses times `perUnit`, which keeps their squares in range.

  template <Coding kCoding>
  QS_INLINE void run(const Codec& codec, const Codebook& book, const ScaledGroup& group,
                     float perUnit) {
    float reciprocals[kLanes];
    for (int l = 0; l < kLanes; ++l) {
      reciprocals[l] = fabsf(scales[l]) < FLT_MIN ? 0 : 1 / scales[l];
      losses[l] = 0;
    }
    QS_UNROLL_ON_GPU
    for (int j = kSpan - 1; j >= 0; --j) {
      float targets[kLanes];
      for (int l = 0; l < kLanes; ++l) targets[l] = group.targets[j];
      QS_UNROLL_ON_GPU
      for (int i = kSpan - 1; i > j; --i) {
        const float share = group.shares[j * kSpan + i];
        for (int l = 0; l < kLanes; ++l) targets[l] = plusProduct(targets[l], errors[i][l], share);
      }
      float levels[kLanes];
      for (int l = 0; l < kLanes; ++l) levels[l] = (targets[l] - offsets[l]) * reciprocals[l];
      roundToLevels<kCoding, kLanes>(codec, book, levels);
      const float weight = group.weights[j];
      const float cost = group.costs[j];
      for (int l = 0; l < kLanes; ++l) {
        const float value = levels[l] * scales[l] + offsets[l];
        const float miss = (targets[l] - value) * perUnit;
        losses[l] += cost * miss * miss;
        errors[j][l] = weight - value;
      }
    }
  }

  QS_INLINE static float plusProduct(float sum, float a, float b) {
#ifdef __CUDA_ARCH__
    return fmaf(a, b, sum);
#else
    return sum + a * b;
#endif
  }
};

/// What the search of a group needs to know of its weights and targets.
struct GroupExtent {
  Extrema extrema;
  float unit = 0;  ///< No weight or target is larger.

  template <int kSpan>
  QS_INLINE static GroupExtent of(const ScaledGroup& group) {
    GroupExtent extent{{}, FLT_MIN};
    for (int j = 0; j < kSpan; ++j) {
      extent.extrema.include(group.weights[j]);
      extent.unit = greater(extent.unit, fabsf(group.targets[j]));
    }
    extent.unit = greater(extent.unit, extent.extrema.magnitude());
    return extent;
  }

  QS_INLINE double lossOf(float loss) const { return double{loss} * unit * unit; }
};

/// For Readout::scales. `index` counts the weights that are read.
QS_INLINE void readScale(const StoredWeight& stored, std::int64_t index, int span, float* scales) {
  const auto own = static_cast<std::uint32_t>(index);
  if (span > 1 && own % span == 0) scales[own / span] = fabsf(stored.scale);
}

/// Stores the code that has `error` under the `chosen` scale, and gives the loss of the old one.
template <typename Flip>
QS_INLINE double recode(const CodeMap& map, const StoredWeight& stored, const GroupScale& chosen,
                        float weight, float error, const Flip& flip) {
  const double old = double{weight} - map.decoded(stored);
  const float level = chosen.scale == 0 ? 0 : (weight - error - chosen.offset) / chosen.scale;
  map.change(stored, storedCode(map.codec, map.book, codeOf(map.codec, map.book, level).rank),
             flip);
  return old * old;
}

}  // namespace quantscope
