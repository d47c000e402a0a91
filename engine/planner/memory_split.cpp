#include "engine/planner/memory_split.h"

#include <algorithm>
#include <utility>

namespace quantscope {

MemorySplit splitMemory(const Planner& planner, std::int64_t memory,
                        std::span<const CacheOption> caches, const Anchor& anchor) {
  MemorySplit found{memory, anchor.figure};
  for (const CacheOption& cache : caches) {
    const Plan plan = planner.plan({.bytes = memory, .cacheBytes = cache.bytes});
    found.splits.push_back(
        {cache, plan.cost, plan.fits, anchor.ratio() * plan.cost.loss + cache.damage.value_or(0)});
  }
  std::ranges::stable_sort(found.splits, {}, [](const Split& split) {
    return std::pair(split.fits ? -1 : split.cache.bytes, split.expected);
  });
  if (found.isSound()) return found;
  for (const CacheOption& cache : caches) {
    const auto exported = leastSoundBytes(planner, anchor, cache.damage.value_or(0));
    if (exported && (!found.leastSound || *exported + cache.bytes < found.leastSound->memory)) {
      found.leastSound = {*exported + cache.bytes, cache.type};
    }
  }
  return found;
}

}  // namespace quantscope
