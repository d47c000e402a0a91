#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/schemes/layout.h"

namespace quantscope {

/// What the stored bytes say about one weight.
struct Reading {
  std::uint32_t code = 0;
  float scale = 0;
  std::optional<float> offset;
  float decoded = 0;
};

/// Reads `weights` (numbered within the tensor) from a chunk's planes, which lie in host memory.
std::vector<Reading> readWeights(const Scheme& scheme, const Chunk& chunk,
                                 std::span<const std::byte* const> planes, Range weights);

}  // namespace quantscope
