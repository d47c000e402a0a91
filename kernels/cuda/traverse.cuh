#pragma once

#include <algorithm>

#include "kernels/cuda/thread_block.cuh"
#include "kernels/cuda/unit_io.cuh"

// How threads share out a slice. A team of neighbouring threads takes a block, and each of its
// threads a unit of the block, or one in each of several rounds.

namespace quantscope::cuda {

/// The part of a block that one thread takes in one round.
struct Unit {
  std::uint32_t first = 0;  ///< Within the chunk.
  std::uint32_t count = 0;
  std::uint32_t index = 0;  ///< Within the block's row.
  std::uint32_t row = 0;
  bool real = false;  ///< A thread that has no unit repeats another's, and drops the result.
};

/// Only small floats come in tiles, and the others need not pay for them.
template <bool kMayTile>
__device__ __forceinline__ Unit unitOf(const Grid& grid, const Cell& cell, std::uint32_t index) {
  std::uint32_t down = 0;
  bool real = true;
  if (kMayTile && grid.bandShift != 0) {
    const std::uint32_t across = grid.bandShift - 5;
    real = index >> across < grid.heightOf(cell);
    down = real ? index >> across : 0;
    index &= (1U << across) - 1;
  }
  real = real && index * kUnit < cell.size;
  const std::uint32_t start = real ? index * kUnit : 0;
  return {cell.firstWeight + down * grid.columns + start, min(kUnit, cell.size - start), index,
          cell.row + down, real};
}

__device__ __forceinline__ void load(const DeviceJob& job, const Unit& unit,
                                     float (&weights)[kUnit]) {
  const std::size_t offset = std::size_t{unit.first} * (job.type == FloatType::F32 ? 4 : 2);
  loadUnit(static_cast<const char*>(job.weights) + offset, job.type, unit.count, weights);
}

/// One thread's view of its team.
struct Team {
  std::uint32_t shift = 0;

  __device__ std::uint32_t size() const { return 1U << shift; }
  __device__ std::uint32_t member() const { return threadIdx.x & (size() - 1); }
  __device__ unsigned lanes() const {
    return kAllLanes >> (kWarp - size()) << (threadIdx.x % kWarp - member());
  }

  /// Joins neighbouring pairs, then pairs of pairs, and so on. Every member gets the result.
  template <typename Join>
  __device__ float combine(float value, unsigned present, const Join& join) const {
#pragma unroll 1
    for (std::uint32_t apart = 1; apart < size(); apart *= 2) {
      value = join(value, __shfl_xor_sync(present, value, apart));
    }
    return value;
  }

  __device__ float sum(float value) const {
    return combine(value, lanes(), [](float a, float b) { return a + b; });
  }
  __device__ float largest(float value, unsigned present) const {
    return combine(value, present, [](float a, float b) { return greater(a, b); });
  }
};

/// Whether a block's scale depends on more than its largest magnitude.
__device__ __forceinline__ bool needsSigns(const Codec& codec) {
  return codec.rule == ScaleRule::SignedPeak || codec.rule == ScaleRule::Span;
}

/// The extrema of a block that 2^shift neighbouring threads hold. Whole warps come here together,
/// and for a block that is wider than a warp all threads do.
__device__ __forceinline__ Extrema joinExtrema(Extrema own, bool signsMatter, std::uint32_t shift) {
  if (shift == 0) return own;
  if (shift < kWarpShift) {
    const Team team{shift};
    return {signsMatter ? -team.largest(-own.low, kAllLanes) : 0,
            team.largest(own.high, kAllLanes)};
  }
  const auto ofWarp = [&](Extrema lane) -> Extrema {
    return {signsMatter ? -largestInWarp(-lane.low) : 0, largestInWarp(lane.high)};
  };
  own = ofWarp(own);
  if (shift == kWarpShift) return own;

  __shared__ float2 ofWarps[kAnalyzeThreads / kWarp];
  const std::uint32_t warp = threadIdx.x / kWarp;
  if (threadIdx.x % kWarp == 0) ofWarps[warp] = {own.low, own.high};
  __syncthreads();
  const std::uint32_t teamWarps = 1U << (shift - kWarpShift);
  const float2 other = ofWarps[warp ^ (threadIdx.x & (teamWarps - 1))];
  __syncthreads();
  return ofWarp({other.x, other.y});
}

template <std::uint32_t kSize = kUnit>
__device__ __forceinline__ void includeUnit(Extrema& extrema, bool signsMatter,
                                            const float (&weights)[kUnit]) {
  if (signsMatter) {
#pragma unroll
    for (std::uint32_t i = 0; i < kSize; ++i) extrema.include(weights[i]);
  } else {
#pragma unroll
    for (std::uint32_t i = 0; i < kSize; ++i)
      extrema.high = greater(extrema.high, fabsf(weights[i]));
    extrema.low = 0;
  }
}

/// The registers that a thread needs. A search also holds the importance of its weights.
constexpr int kRuleRegisters = 64;
constexpr int kHalfSearchRegisters = 80;
constexpr int kSearchRegisters = 128;

template <typename Policy, typename Pass>
constexpr int kResident =
    std::min(Pass::kResidentBlocks, (1 << 16) / (Pass::kThreads * Policy::kRegisters));

/// The kernel that serves every scheme and shape. `Policy` says what a team does with a block, and
/// `Pass` what becomes of the result.
template <typename Policy, typename Pass>
__global__ __launch_bounds__(Pass::kThreads, (kResident<Policy, Pass>)) void quantize(
    const __grid_constant__ SchemeConstants constants, const __grid_constant__ Launch launch) {
  const Slice slice = launch.slice(blockIdx.x);
  const DeviceJob& job = stageJob(launch.job(slice.job));
  Pass pass;
  pass.open();
  Policy::Coder::prepare(constants.codec, launch.job(slice.job).book);
  if constexpr (requires { Policy::prepare(constants); }) Policy::prepare(constants);
  __syncthreads();

  const Team team{job.teamShift};
  // Whole warps stay in the loop for the sake of the shuffles, and all threads where teams are
  // wider.
  const std::uint32_t inCompany = team.shift > kWarpShift ? threadIdx.x : threadIdx.x % kWarp;
  const std::uint32_t own = inCompany >> team.shift;
  for (std::uint32_t first = slice.begin + ((threadIdx.x - inCompany) >> team.shift);
       first < slice.end; first += Pass::kThreads >> team.shift) {
    const bool real = first + own < slice.end;
    Policy::take(constants, job, team, job.grid.cell(real ? first + own : first), real, pass);
  }
  pass.close(launch, slice.job);
}

template <typename Policy, typename Pass>
void launchKernel(const SchemeConstants& constants, const Launch& launch, cudaStream_t stream) {
  if (Pass::kSharedBytes > 0) {
    cudaFuncSetAttribute(quantize<Policy, Pass>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                         Pass::kSharedBytes);
  }
  quantize<Policy, Pass>
      <<<launch.sliceCount, Pass::kThreads, Pass::kSharedBytes, stream>>>(constants, launch);
}

}  // namespace quantscope::cuda
