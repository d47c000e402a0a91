#pragma once

#include <algorithm>

#include "kernels/feedback/rescaling.h"

namespace quantscope {

struct Rescaled {
  GroupScale chosen;
  double loss = 0;
};

/// On a CPU. It writes the `errors` of the best scale, and changes no byte.
template <int kSpan, Coding kCoding>
QS_INLINE Rescaled searchGroup(const CodeMap& map, const StoredWeight& stored,
                               const ScaledGroup& group, float* errors) {
  const auto extent = GroupExtent::of<kSpan>(group);
  const ScaleFan fan(map, stored, extent.extrema);
  GroupScale best;
  float least = 0;
  for (int round = 0; round < kFanRounds; ++round) {
    GroupScale candidates[kFanWidth];
    Trials<kSpan, kFanWidth> trials;
    for (int l = 0; l < kFanWidth; ++l) {
      candidates[l] = fan.candidate(round, l, best);
      trials.scales[l] = candidates[l].scale;
      trials.offsets[l] = candidates[l].offset;
    }
    trials.template run<kCoding>(map.codec, map.book, group, 1 / extent.unit);
    const auto winner = std::ranges::min_element(trials.losses) - trials.losses;
    if (round > 0 && !(trials.losses[winner] < least)) continue;
    least = trials.losses[winner];
    best = candidates[winner];
    for (int j = 0; j < kSpan; ++j) errors[j] = trials.errors[j][winner];
  }
  return {best, extent.lossOf(least)};
}

using GroupSearch = Rescaled (*)(const CodeMap&, const StoredWeight&, const ScaledGroup&, float*);

/// For the oldest instruction set, and with the same results as any other on a CPU.
GroupSearch plainGroupSearch(int span, Coding coding);

}  // namespace quantscope
