#pragma once

#include "kernels/reading.h"

namespace quantscope {

/// As readWeights, for any of the chunk's weights.
std::vector<Reading> readWeightsAt(const Scheme& scheme, const Chunk& chunk,
                                   std::span<const std::byte* const> planes,
                                   std::span<const std::int64_t> weights);

}  // namespace quantscope
