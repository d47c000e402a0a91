#pragma once

#include <cub/block/block_reduce.cuh>

#include "kernels/cuda/launch.h"

// What all threads of a warp or a thread block do together.

namespace quantscope::cuda {

constexpr unsigned kAllLanes = 0xFFFFFFFFU;

template <typename Integer>
__device__ __forceinline__ Integer largestInWarp(Integer value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kAllLanes, value);
#else
  for (int apart = 1; apart < kWarp; apart *= 2) {
    value = max(value, __shfl_xor_sync(kAllLanes, value, apart));
  }
  return value;
#endif
}

/// With all but the sign of negative floats inverted, floats are ordered as integers.
__device__ __forceinline__ float largestInWarp(float value) {
  const auto flip = [](int bits) { return bits ^ (bits >> 31 & 0x7FFFFFFF); };
  return __int_as_float(flip(largestInWarp(flip(__float_as_int(value)))));
}

/// Copies the job into shared memory. Synchronise before reading it.
__device__ inline const DeviceJob& stageJob(const DeviceJob& job) {
  __shared__ uint4 staged[sizeof(DeviceJob) / sizeof(uint4)];
  if (threadIdx.x < sizeof(DeviceJob) / sizeof(uint4)) {
    staged[threadIdx.x] = reinterpret_cast<const uint4*>(&job)[threadIdx.x];
  }
  return *reinterpret_cast<const DeviceJob*>(staged);
}

template <int kCount>
__device__ void clearCounters(std::uint32_t* counters) {
  for (unsigned i = threadIdx.x; i < kCount / 4; i += blockDim.x) {
    reinterpret_cast<uint4*>(counters)[i] = {};
  }
}

/// Adds the thread block's counters to the job's. Few are in use, so look at four at a time.
template <int kCount>
__device__ void flushCounters(const std::uint32_t* counters, std::uint32_t* totals) {
  for (unsigned i = threadIdx.x; i < kCount / 4; i += blockDim.x) {
    const uint4 four = reinterpret_cast<const uint4*>(counters)[i];
    if ((four.x | four.y | four.z | four.w) == 0) continue;
    const std::uint32_t counts[] = {four.x, four.y, four.z, four.w};
    for (int j = 0; j < 4; ++j) {
      if (counts[j] != 0) atomicAdd(totals + 4 * i + j, counts[j]);
    }
  }
}

struct Combine {
  __device__ Sums operator()(const Sums& a, const Sums& b) const {
    return {a.errorSquares + b.errorSquares, a.decodedSquares + b.decodedSquares,
            a.products + b.products, a.worst > b.worst ? a.worst : b.worst};
  }
  __device__ ExactSum operator()(ExactSum a, const ExactSum& b) const {
    a.add(b);
    return a;
  }
  __device__ ProfileSums operator()(const ProfileSums& a, const ProfileSums& b) const {
    return {a.squares + b.squares,
            {lesser(a.extrema.low, b.extrema.low), greater(a.extrema.high, b.extrema.high)}};
  }
};

/// Combines every thread's value in a fixed order, and stores the result.
template <int kThreads, typename T>
__device__ void reduceInto(T& result, const T& value) {
  using Reduce = cub::BlockReduce<T, kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  const T combined = Reduce(storage).Reduce(value, Combine());
  if (threadIdx.x == 0) result = combined;
}

}  // namespace quantscope::cuda
