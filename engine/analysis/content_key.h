#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "engine/calibration/calibration.h"
#include "kernels/backend.h"

namespace quantscope {

/// A 128-bit XXH3 digest.
using ContentKey = std::array<std::uint64_t, 2>;

/// Continues `key` with the next weights of a tensor, which lie in host memory. It works on the
/// threads of the caller's task arena.
ContentKey keyOfWeights(ContentKey key, const Weights& weights);

ContentKey keyOfBytes(ContentKey key, std::span<const std::byte> bytes);

/// Continues the key of a tensor's weights with all else that decides its bytes and errors.
ContentKey keyOfResult(ContentKey key, const Fit& fit, const Calibration* calibration,
                       bool storesDecoded);

}  // namespace quantscope
