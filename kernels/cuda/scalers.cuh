#pragma once

#include "kernels/cuda/blocks.cuh"

// A scaler gives each unit of an aligned job the scaling of its block. All threads of a thread
// block use it together, in every round, and synchronise after they have made it.

namespace quantscope::cuda {

/// One thread's location in an aligned job.
struct UnitPosition {
  std::uint32_t round = 0;  ///< The unit of the first thread.
  std::uint32_t unit = 0;
  std::uint32_t block = 0;
  std::uint32_t member = 0;     ///< The unit's index within the block.
  std::uint32_t warpUnits = 0;  ///< How many lanes of its warp have a unit.
  bool real = false;
  bool keepsScale = false;
};

/// A slice of an aligned job.
struct UnitRange {
  std::uint32_t shift = 0;  ///< Blocks have 2^shift units.
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
  bool sharesScale = false;

  __device__ UnitPosition positionIn(std::uint32_t round) const {
    const std::uint32_t unit = round + threadIdx.x;
    const std::uint32_t member = unit & ((1U << shift) - 1);
    const std::uint32_t warpFirst = unit - threadIdx.x % kWarp;
    return {.round = round,
            .unit = unit,
            .block = unit >> shift,
            .member = member,
            .warpUnits = min(end - min(warpFirst, end), kWarp),
            .real = unit < end,
            .keepsScale = unit < end && (sharesScale ? unit : member) == 0};
  }
};

/// Follows the rule and no more.
template <typename Coder>
struct RuleScaler {
  __device__ RuleScaler(const Codec& /*codec*/, const DeviceJob& /*job*/,
                        const UnitRange& /*range*/, const float* /*nestedMap*/) {}

  __device__ void beginRound(std::uint32_t /*round*/) {}

  __device__ Scaling scalingOf(const Codec& codec, const UnitPosition& /*position*/,
                               const Extrema& extrema, const float (&weights)[kUnit]) {
    return scalingOfUnit<Coder>(codec, {}, extrema, weights);
  }
};

}  // namespace quantscope::cuda
