#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

#include "kernels/schemes/family.h"

namespace quantscope {

/// Reads `weights` (numbered within the tensor) from a chunk's planes, which lie in host memory.
inline std::vector<Reading> readWeightsAt(const Scheme& scheme, const Chunk& chunk,
                                          std::span<const std::byte* const> planes,
                                          std::vector<std::int64_t> weights) {
  if (weights.empty()) return {};
  for (std::int64_t& weight : weights) weight -= chunk.firstWeight;
  return familyOf(scheme).decode({Layout(scheme, chunk.matrix), planes}, weights);
}

inline std::vector<Reading> readWeights(const Scheme& scheme, const Chunk& chunk,
                                        std::span<const std::byte* const> planes, Range weights) {
  std::vector<std::int64_t> all(weights.empty() ? 0 : weights.size());
  std::iota(all.begin(), all.end(), weights.begin);
  return readWeightsAt(scheme, chunk, planes, std::move(all));
}

}  // namespace quantscope
