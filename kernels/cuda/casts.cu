#include "kernels/cuda/passes.cuh"

namespace quantscope::cuda {
namespace {

struct CastPolicy {
  using Coder = AffineCoder;
  static constexpr int kRegisters = kRuleRegisters;

  /// A warp takes the block, one weight in each lane.
  template <typename Pass>
  __device__ static void take(const SchemeConstants& constants, const DeviceJob& job, Team team,
                              const Cell& cell, bool /*real*/, Pass& pass) {
    constexpr std::uint32_t kEach = kCastPiece / kWarp;
    float weights[kEach];
#pragma unroll
    for (std::uint32_t i = 0; i < kEach; ++i) {
      weights[i] = weightAt(job.weights, job.type,
                            cell.firstWeight + min(i * kWarp + team.member(), cell.size - 1));
    }
    const int bytes = constants.codec.bits / 8;
#pragma unroll
    for (std::uint32_t i = 0; i < kEach; ++i) {
      const std::uint32_t position = i * kWarp + team.member();
      if (position >= cell.size) break;
      const StoredScale value = roundScale(constants.codec.castTo, weights[i]);
      if constexpr (Pass::kWrites) {
        storeNumber(job.grid.codes.at(0, cell.blockInRow) + position * bytes, value.bits, bytes);
      } else {
        count(bitsOf(weights[i] - value.value) >> Histogram::kKeyShift);
        if (value.status != ScaleStatus::Stored)
          count(kStatusCounters + static_cast<int>(value.status));
        pass.add(sumsOf(weights[i], value.value, cell.firstWeight + position));
      }
    }
  }
};

/// A warp takes a block.
__global__ __launch_bounds__(kEncodeThreads) void widenCasts(const __grid_constant__ Launch launch,
                                                             FloatType type) {
  constexpr std::uint32_t kEach = kCastPiece / kWarp / kQuad;
  const Slice slice = launch.slice(blockIdx.x);
  const DeviceJob& job = stageJob(launch.job(slice.job));
  __syncthreads();
  for (std::uint32_t block = slice.begin + threadIdx.x / kWarp; block < slice.end;
       block += kEncodeThreads / kWarp) {
    const Cell cell = job.grid.cell(block);
    const std::byte* stored = job.grid.codes.at(cell.row, cell.blockInRow);
    const auto positionOf = [](std::uint32_t i) {
      return (i * kWarp + threadIdx.x % kWarp) * kQuad;
    };
    float values[kEach][kQuad];
#pragma unroll
    for (std::uint32_t i = 0; i < kEach * kQuad; ++i) {
      values[i / kQuad][i % kQuad] =
          weightAt(stored, type, min(positionOf(i / kQuad) + i % kQuad, cell.size - 1));
    }
#pragma unroll
    for (std::uint32_t i = 0; i < kEach; ++i) {
      storeQuad(static_cast<float*>(job.weights) + cell.firstWeight + positionOf(i), values[i],
                static_cast<int>(cell.size - positionOf(i)));
    }
  }
}

}  // namespace

void launchWidening(const SchemeConstants& constants, const Launch& launch, cudaStream_t stream) {
  widenCasts<<<launch.sliceCount, kEncodeThreads, 0, stream>>>(launch,
                                                               floatTypeOf(constants.codec.castTo));
}

void launchCast(Measures measures, const SchemeConstants& constants, const Launch& launch,
                cudaStream_t stream) {
  if (measures == Measures::Nothing)
    return launchKernel<CastPolicy, Encoding>(constants, launch, stream);
  launchKernel<CastPolicy, Analysis>(constants, launch, stream);
}

}  // namespace quantscope::cuda
