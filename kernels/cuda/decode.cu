#include "kernels/cuda/thread_block.cuh"
#include "kernels/cuda/unit_io.cuh"

namespace quantscope::cuda {
namespace {

constexpr int kThreads = 256;

__device__ __forceinline__ std::uint32_t byteAt(const std::byte* bytes, std::uint32_t index) {
  return __ldg(reinterpret_cast<const std::uint8_t*>(bytes) + index);
}

/// The codes of a block's group, of which `count` exist.
__device__ __forceinline__ void unpackGroup(const Codec& codec, const std::byte* record,
                                            std::uint32_t group, std::uint32_t count,
                                            std::uint32_t (&codes)[kGroup]) {
  const bool planes = codec.packing == Packing::BitPlanes;
  const std::uint32_t bytes = planes ? codec.bits : (count * codec.bits + 7) / 8;
  const std::byte* first =
      record + (planes ? group / kGroups * 4 * codec.bits + group % kGroups : group * codec.bits);
  std::uint64_t packed = 0;
#pragma unroll
  for (std::uint32_t i = 0; i < 8; ++i) {
    if (i < bytes) packed |= std::uint64_t{byteAt(first, planes ? 4 * i : i)} << (8 * i);
  }
#pragma unroll
  for (std::uint32_t i = 0; i < kGroup; ++i) {
    if (planes) {
      // The product gathers the lowest bit of each byte in the top four bits.
      const auto low = static_cast<std::uint32_t>(packed) >> i & 0x01010101U;
      codes[i] = low * 0x10204080U >> 28 | (static_cast<std::uint32_t>(packed >> 32) >> i & 1U)
                                               << 4;
    } else {
      codes[i] = static_cast<std::uint32_t>(packed >> (i * codec.bits)) & ((1U << codec.bits) - 1);
    }
  }
}

/// A thread takes one group at a time, so that a warp's stores, which are most of the traffic, lie
/// side by side.
__global__ __launch_bounds__(kThreads) void decode(const __grid_constant__ Codec codec,
                                                   const Launch launch) {
  const Slice slice = launch.slices[blockIdx.x];
  const Job& job = stageJob(launch.jobs[slice.job]);
  __syncthreads();

  const std::uint32_t groupsPerBlock = (job.grid.blockSize + kGroup - 1) / kGroup;
  const std::uint32_t groups = (slice.end - slice.begin) * groupsPerBlock;
  for (std::uint32_t i = threadIdx.x; i < groups; i += kThreads) {
    const Cell cell = job.grid.cell(slice.begin + i / groupsPerBlock);
    const std::uint32_t group = i % groupsPerBlock;
    if (group * kGroup >= cell.size) continue;
    const std::uint32_t count = min(kGroup, cell.size - group * kGroup);

    std::uint32_t codes[kGroup];
    unpackGroup(codec, job.grid.codes.at(cell.row, cell.blockInRow), group, count, codes);
    const Step step = storedStep(codec, job.grid, cell);
    float values[kGroup];
#pragma unroll
    for (std::uint32_t j = 0; j < kGroup; ++j) {
      values[j] = step.decode(codec.coding == Coding::Affine
                                  ? floatOf(bitsOf(kRounder) + codes[j] - codec.bias) - kRounder
                                  : job.book.levels[codes[j]]);
    }

    float* out = static_cast<float*>(job.weights) + cell.firstWeight + group * kGroup;
    if (count == kGroup && isAligned(out, 16)) {
      __stwb(reinterpret_cast<float4*>(out), {values[0], values[1], values[2], values[3]});
      __stwb(reinterpret_cast<float4*>(out) + 1, {values[4], values[5], values[6], values[7]});
      continue;
    }
#pragma unroll
    for (std::uint32_t j = 0; j < kGroup; ++j) {
      if (j < count) out[j] = values[j];
    }
  }
}

}  // namespace

void launchDecode(const Codec& codec, const Launch& launch, cudaStream_t stream) {
  decode<<<launch.sliceCount, kThreads, 0, stream>>>(codec, launch);
}

}  // namespace quantscope::cuda
