#include <cub/block/block_scan.cuh>

#include "kernels/codec/load.h"
#include "kernels/cuda/thread_block.cuh"

// The kernels that know no scheme: the profile of some weights, and the report on a finished job.

namespace quantscope::cuda {
namespace {

constexpr int kThreads = 512;

/// Runs once for each tensor, at the speed of the bus at best, so it stays simple.
__global__ __launch_bounds__(kThreads) void profile(const __grid_constant__ Launch launch) {
  __shared__ __align__(16) std::uint32_t counters[Histogram::kKeyCount];
  const Slice slice = launch.slice(blockIdx.x);
  const void* weights = launch.job(slice.job).weights;
  const FloatType type = launch.job(slice.job).type;
  clearCounters<Histogram::kKeyCount>(counters);
  __syncthreads();

  ProfileSums sums;
  std::uint32_t nonFinite = 0;
  constexpr int kInFlight = 8;
  for (std::uint32_t first = slice.begin + threadIdx.x; first < slice.end;
       first += kInFlight * kThreads) {
    float loaded[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      loaded[i] = weightAt(weights, type, min(first + i * kThreads, slice.end - 1));
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * kThreads >= slice.end) break;
      if (!isFinite(loaded[i])) {
        ++nonFinite;
        continue;
      }
      atomicAdd(counters + (bitsOf(loaded[i]) >> Histogram::kKeyShift), 1U);
      sums.extrema.include(loaded[i]);
      sums.squares =
          fma(static_cast<double>(loaded[i]), static_cast<double>(loaded[i]), sums.squares);
    }
  }
  __syncthreads();
  std::uint32_t* totals = launch.counters + slice.job * kJobCounterCount;
  if (nonFinite != 0) atomicAdd(totals + kStatusCounters, nonFinite);
  flushCounters<Histogram::kKeyCount>(counters, totals);
  reduceInto<kThreads>(launch.profileSums[blockIdx.x], sums);
}

template <typename T>
__device__ void combineSlices(T& result, const T* slices, const DeviceJob& job) {
  if (slices == nullptr) return;
  T sums;
  for (std::uint32_t i = threadIdx.x; i < job.sliceCount; i += kThreads) {
    sums = Combine()(sums, slices[job.firstSlice + i]);
  }
  reduceInto<kThreads>(result, sums);
}

/// One thread block for each job. It sends only the counters in use, and clears them.
__global__ __launch_bounds__(kThreads) void report(const __grid_constant__ Launch launch) {
  Report& report = launch.reports[blockIdx.x];
  combineSlices(report.sums, launch.sums, launch.job(blockIdx.x));
  combineSlices(report.profile, launch.profileSums, launch.job(blockIdx.x));
  combineSlices(report.exactSum, launch.exactSums, launch.job(blockIdx.x));

  // A warp takes consecutive counters, as the bus is slow for writes that are not side by side.
  constexpr int kEach = kJobCounterCount / kThreads;
  static_assert(kEach * kThreads == kJobCounterCount);
  const std::uint32_t lane = threadIdx.x % kWarp;
  const std::uint32_t first = (threadIdx.x - lane) * kEach + lane;
  std::uint32_t* counters = launch.counters + blockIdx.x * kJobCounterCount + first;
  std::uint32_t counts[kEach];
  std::uint32_t next = 0;
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    counts[i] = counters[i * kWarp];
    next += counts[i] != 0;
  }
  using Scan = cub::BlockScan<std::uint32_t, kThreads>;
  __shared__ Scan::TempStorage storage;
  Scan(storage).ExclusiveSum(next, next);
  next = __shfl_sync(kAllLanes, next, 0);
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const unsigned used = __ballot_sync(kAllLanes, counts[i] != 0);
    if (counts[i] != 0) {
      report.counters[next + __popc(used & ((1U << lane) - 1))] = {first + i * kWarp, counts[i]};
      counters[i * kWarp] = 0;
    }
    next += __popc(used);
  }
  if (threadIdx.x == kThreads - 1) report.used = next;
}

}  // namespace

void launchProfile(const Launch& launch, cudaStream_t stream) {
  profile<<<launch.sliceCount, kThreads, 0, stream>>>(launch);
}

void launchReport(const Launch& launch, cudaStream_t stream) {
  report<<<launch.jobCount, kThreads, 0, stream>>>(launch);
}

cudaError_t checkKernels() {
  cudaFuncAttributes attributes;
  return cudaFuncGetAttributes(&attributes, report);
}

}  // namespace quantscope::cuda
