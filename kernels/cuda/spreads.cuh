#pragma once

#include "kernels/cuda/traverse.cuh"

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

/// Finds the spreads of nested scales in an aligned job just before they are needed, so that the
/// weights come from memory once and then from the cache. It takes a stage at a time: the fewest
/// groups that make whole rounds of `kThreads` units.
template <int kThreads>
class SpreadFinder {
 public:
  /// Blocks have 2^shift units, and `begin` starts a group.
  __device__ SpreadFinder(const DeviceJob& job, std::uint32_t shift, std::uint32_t begin,
                          std::uint32_t end)
      : job_(job), shift_(shift), next_(begin), end_(end) {}

  /// All threads call this before the round that starts at `unit`.
  __device__ void reach(std::uint32_t unit) {
    if (unit < next_) return;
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
    if (threadIdx.x < kStageGroups && firstGroup_ + threadIdx.x <= groupOf(end_ - 1)) {
      job_.spreads[firstGroup_ + threadIdx.x] = floatOf(spreads()[threadIdx.x]);
    }
    next_ += size;
  }

  __device__ float spreadAt(std::uint32_t unit) const {
    return floatOf(spreads()[groupOf(unit) - firstGroup_]);
  }

 private:
  static constexpr std::uint32_t kStageGroups = kThreads == kNestedGroup ? 1 : 3;
  static_assert(kStageGroups * kNestedGroup % kThreads == 0);

  __device__ static std::uint32_t* spreads() {
    __shared__ std::uint32_t bits[kStageGroups];
    return bits;
  }

  __device__ std::uint32_t groupOf(std::uint32_t unit) const {
    return (unit >> shift_) / kNestedGroup;
  }

  const DeviceJob& job_;
  std::uint32_t shift_;
  std::uint32_t next_;
  std::uint32_t end_;
  std::uint32_t firstGroup_ = 0;
};

}  // namespace quantscope::cuda
