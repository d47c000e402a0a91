#pragma once

#include "kernels/cuda/scalers.cuh"

// The scalers for nested scales, which are relative to the spread of their group of blocks. An
// analysis needs that first, to know what the codes decode to. The codes do not depend on it.
// Slices begin where groups do.

namespace quantscope::cuda {

/// The largest magnitude in an aligned unit. Magnitudes are ordered as their bits are.
__device__ __forceinline__ float magnitudeOfUnit(const uint4* unit, FloatType type) {
  std::uint32_t largest = 0;
  if (type == FloatType::F32) {
#pragma unroll
    for (std::uint32_t i = 0; i < kUnit / 4; ++i) {
      const uint4 four = __ldg(unit + i);
      for (const std::uint32_t word : {four.x, four.y, four.z, four.w}) {
        largest = max(largest, word & ~kSignBit);
      }
    }
    return floatOf(largest);
  }
#pragma unroll
  for (std::uint32_t i = 0; i < kUnit / 8; ++i) {
    const uint4 four = __ldg(unit + i);
    for (const std::uint32_t pair : {four.x, four.y, four.z, four.w}) {
      largest = __vmaxu2(largest, pair & 0x7FFF7FFFU);
    }
  }
  largest = max(largest >> 16, largest & 0xFFFFU);
  return type == FloatType::F16 ? halfToFloat(largest) : bfloatToFloat(largest);
}

/// Finds the spreads for an analysis just before they are needed, so that the
/// weights come from memory once and then from the cache. It takes a stage at a time: the fewest
/// groups that make whole rounds.
class SpreadFinder {
 public:
  __device__ SpreadFinder(const Codec& /*codec*/, const DeviceJob& job, const UnitRange& range,
                          const float* nestedMap)
      : job_(job), map_(nestedMap), shift_(range.shift), next_(range.begin), end_(range.end) {}

  __device__ void beginRound(std::uint32_t round) {
    if (round < next_) return;
    const std::uint32_t size = kStageGroups * kNestedGroup << shift_;
    const std::uint32_t unitPieces = job_.type == FloatType::F32 ? kUnit / 4 : kUnit / 8;
    const auto unitAt = [&](std::uint32_t index) {
      return static_cast<const uint4*>(job_.weights) + min(index, end_ - 1) * unitPieces;
    };
    firstGroup_ = groupOf(next_);
    __syncthreads();
    if (threadIdx.x < kStageGroups) spreads()[threadIdx.x] = 0;
    __syncthreads();

    // Threads past the end repeat the last unit, and drop the result.
#pragma unroll 2
    for (std::uint32_t first = next_; first < min(next_ + size, end_); first += kThreads) {
      const std::uint32_t own = first + threadIdx.x;
      prefetch(unitAt(own + size));
      const float magnitude =
          joinExtrema({0, magnitudeOfUnit(unitAt(own), job_.type)}, false, shift_).high;
      const float spread = largestInWarp(own < end_ ? fabsf(magnitude - job_.factor) : 0);
      if (threadIdx.x % kWarp == 0)
        atomicMax(spreads() + groupOf(own) - firstGroup_, bitsOf(spread));
    }
    __syncthreads();
    next_ += size;
  }

  __device__ Scaling scalingOf(const Codec& codec, const UnitPosition& position,
                               const Extrema& extrema, const float (& /*weights*/)[kUnit]) {
    const float spread = floatOf(spreads()[groupOf(position.unit) - firstGroup_]);
    return scalingByRule(codec, {job_.factor, spread, map_}, extrema);
  }

 private:
  static constexpr std::uint32_t kThreads = kAnalyzeThreads;
  static constexpr std::uint32_t kStageGroups = 3;
  static_assert(kStageGroups * kNestedGroup % kThreads == 0);

  __device__ static std::uint32_t* spreads() {
    __shared__ std::uint32_t bits[kStageGroups];
    return bits;
  }

  __device__ std::uint32_t groupOf(std::uint32_t unit) const {
    return (unit >> shift_) / kNestedGroup;
  }

  const DeviceJob& job_;
  const float* map_;
  std::uint32_t shift_;
  std::uint32_t next_;
  std::uint32_t end_;
  std::uint32_t firstGroup_ = 0;
};

/// Stores the scales of an encoding itself, and late, so that each weight is read once. The blocks'
/// magnitudes wait until their group is whole, and then each thread nests one.
class ScaleNester {
 public:
  __device__ ScaleNester(const Codec& /*codec*/, const DeviceJob& job, const UnitRange& range,
                         const float* nestedMap)
      : job_(job), shift_(range.shift), end_(range.end) {
    shared().map[threadIdx.x] = nestedMap[threadIdx.x];
  }

  __device__ void beginRound(std::uint32_t /*round*/) {}

  /// It has only what the codes need.
  __device__ Scaling scalingOf(const Codec& codec, const UnitPosition& position,
                               const Extrema& extrema, const float (& /*weights*/)[kUnit]) {
    const float magnitude = extrema.high;
    if (position.keepsScale) {
      magnitudeOf(position.block) = magnitude;
      spread_ = greater(spread_, fabsf(magnitude - job_.factor));
    }
    const std::uint32_t next = min(position.round + kEncodeThreads, end_);
    if (next == end_ || (next & ((kNestedGroup << shift_) - 1)) == 0) {
      closeGroup(codec, next >> shift_);
    }
    Scaling scaling;
    normalizeBy(scaling.step, magnitude, false);
    return scaling;
  }

 private:
  static_assert(kEncodeThreads == kNestedGroup);
  static constexpr std::uint32_t kWarps = kEncodeThreads / kWarp;

  /// With room for two groups, no thread waits for the others to finish the last one.
  struct Shared {
    float map[kNestedGroup];
    float magnitudes[2 * kNestedGroup];
    std::uint32_t spreads[2][kWarps];  ///< Magnitudes are ordered as their bits are.
  };

  __device__ static Shared& shared() {
    __shared__ Shared memory;
    return memory;
  }

  __device__ static float& magnitudeOf(std::uint32_t block) {
    return shared().magnitudes[block % (2 * kNestedGroup)];
  }

  __device__ void closeGroup(const Codec& codec, std::uint32_t endBlock) {
    const std::uint32_t group = (endBlock - 1) / kNestedGroup;
    std::uint32_t* ofWarps = shared().spreads[group % 2];
    const std::uint32_t ofWarp = largestInWarp(bitsOf(spread_));
    if (threadIdx.x % kWarp == 0) ofWarps[threadIdx.x / kWarp] = ofWarp;
    spread_ = 0;
    __syncthreads();
    const float spread = floatOf(largestInWarp(ofWarps[threadIdx.x % kWarps]));
    if (threadIdx.x == 0) job_.spreads[group] = spread;

    const std::uint32_t block = group * kNestedGroup + threadIdx.x;
    if (block >= endBlock) return;
    const Scaling scaling =
        scalingByRule(codec, {job_.factor, spread, shared().map}, {0, magnitudeOf(block)});
    storeNumber(job_.grid.scales.first + block, scaling.scaleBits, 1);
  }

  const DeviceJob& job_;
  std::uint32_t shift_;
  std::uint32_t end_;
  float spread_ = 0;  ///< Of this thread's blocks in the open group.
};

}  // namespace quantscope::cuda
