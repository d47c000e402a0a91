#pragma once

#include "kernels/reference/scalar_judge.h"
#include "kernels/simd/loops.h"

namespace quantscope::simd {

/// The Judge of search.h, with one probe in each lane. Each lane sums as a scalar loop would.
struct VectorJudge {
  const Loops& loops;
  const Codec& codec;
  const SearchTree& tree;
  const float* weights;
  const float* importances;
  std::size_t count;

  float importance() const { return totalImportance({importances, count}); }

  template <Detail kDetail, typename Make, typename Take>
  void sweep(int probeCount, const Make& make, const Take& take) const {
    Sweep lanes{probeCount, kDetail};
    float scales[kMostProbes];
    for (int i = 0; i < probeCount; ++i) {
      const Probe probe = make(i);
      lanes.origins[i] = probe.origin;
      lanes.reciprocals[i] = probe.reciprocal;
      scales[i] = probe.scale;
    }
    const auto sums = sumInOrder<SweepSums>(count, [&](std::size_t first, std::size_t end) {
      SweepSums part;
      loops.sweep(codec, tree, lanes, weights + first, importances + first, end - first, part);
      return part;
    });
    for (int i = 0; i < probeCount; ++i) {
      take(i, Probe{lanes.origins[i], scales[i], lanes.reciprocals[i]}, sums.of(i));
    }
  }
};

}  // namespace quantscope::simd
