#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/kv/cache_size.h"
#include "engine/planner/soundness.h"

/// Dividing a device's memory between a model's weights and its KV cache.
namespace quantscope {

/// One type of cache, at the wanted context.
struct CacheOption {
  const KvType* type = nullptr;
  std::int64_t bytes = 0;
  std::optional<double> damage;  ///< The divergence of the original with it, if that was measured.
};

struct Split {
  CacheOption cache;
  Cost weights;  ///< Of the best plan in the rest of the memory, or else of the smallest.
  bool fits = true;
  double expected = 0;  ///< The divergence of both, which is taken to be the sum of the two.
};

struct MemorySplit {
  struct Least {
    std::int64_t memory = 0;
    const KvType* type = nullptr;
  };

  std::int64_t memory = 0;
  Figure figure = Figure::Kl;
  std::vector<Split> splits;        ///< The best first. Where none fits, that is the smallest.
  std::optional<Least> leastSound;  ///< Only where the best is not sound, and another would be.

  const Split& best() const { return splits.front(); }
  bool isSound() const { return best().fits && best().expected < soundLimitOf(figure); }
  Budget budget() const { return {.bytes = memory, .cacheBytes = best().cache.bytes}; }
};

/// There is at least one of `caches`.
MemorySplit splitMemory(const Planner& planner, std::int64_t memory,
                        std::span<const CacheOption> caches, const Anchor& anchor = {});

}  // namespace quantscope
