#pragma once

#include <algorithm>
#include <span>

#include "kernels/codec/search.h"

namespace quantscope {

/// Sums `sumOf(first, end)` over a block's runs of 32 weights, in the order that search.h lays
/// down.
template <typename Sum, typename SumOf>
inline Sum sumInOrder(std::size_t count, const SumOf& sumOf) {
  if (count <= 32) return sumOf(0, count);
  const std::size_t units = (count + 31) / 32;
  const std::size_t used = std::min<std::size_t>(units, 32);
  Sum partial[32] = {};
  for (std::size_t unit = 0; unit < units; ++unit) {
    partial[unit % 32].add(sumOf(32 * unit, std::min(32 * unit + 32, count)));
  }
  for (std::size_t apart = 1; apart < used; apart *= 2) {
    for (std::size_t i = 0; i + apart < used; i += 2 * apart) partial[i].add(partial[i + apart]);
  }
  return partial[0];
}

inline float totalImportance(std::span<const float> importance) {
  const auto sumOf = [&](std::size_t first, std::size_t end) {
    Moments sum;
    for (std::size_t i = first; i < end; ++i) sum.r += importance[i];
    return sum;
  };
  return sumInOrder<Moments>(importance.size(), sumOf).r;
}

inline Extrema extremaOf(std::span<const float> weights) {
  Extrema extrema;
  for (const float weight : weights) extrema.include(weight);
  return extrema;
}

/// The ErrorEvaluator of search.h, one candidate and one weight at a time.
struct ScalarEvaluator {
  const Codec& codec;
  const Codebook& book;
  std::span<const float> weights;
  std::span<const float> importances;
  bool hasImportance;

  bool weighted() const { return hasImportance; }
  float importance() const { return totalImportance(importances); }

  template <Detail kDetail, typename Make, typename Take>
  void evaluate(int count, const Make& make, const Take& take) const {
    for (int i = 0; i < count; ++i) {
      const Candidate candidate = make(i);
      take(i, candidate,
           sumInOrder<Moments>(weights.size(), [&](std::size_t first, std::size_t end) {
             Moments sums;
             for (std::size_t j = first; j < end; ++j) {
               const float normalized = (weights[j] - candidate.origin) * candidate.reciprocal;
               sums.add<kDetail>(importances[j], normalized, codeOf(codec, book, normalized).level);
             }
             return sums;
           }));
    }
  }
};

}  // namespace quantscope
