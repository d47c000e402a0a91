#include "kernels/cuda/thread_block.cuh"
#include "kernels/cuda/unit_io.cuh"

namespace quantscope::cuda {
namespace {

constexpr int kThreads = 256;

/// Up to eight bytes that lie `stride` apart.
__device__ __forceinline__ std::uint64_t gatherBytes(const std::byte* first, std::uint32_t count,
                                                     std::uint32_t stride = 1) {
  std::uint64_t bytes = 0;
#pragma unroll
  for (std::uint32_t i = 0; i < 8; ++i) {
    if (i < count)
      bytes |= std::uint64_t{__ldg(reinterpret_cast<const std::uint8_t*>(first) + stride * i)}
               << (8 * i);
  }
  return bytes;
}

constexpr std::uint64_t kEachByte = 0x0101010101010101;

/// The codes of a block's group, of which `count` exist.
__device__ __forceinline__ void unpackGroup(const Plan& plan, const std::byte* record,
                                            std::uint32_t group, std::uint32_t count,
                                            std::uint32_t (&codes)[kGroup]) {
  const Codec& codec = plan.codec;
  std::uint64_t packed = 0;
  int apart = 8;
  std::uint32_t fifths = 0;
  if (codec.superBlock != SuperBlock::None) {
    for (const Spot& spot : plan.super.runs[group / 2]) {
      const std::uint64_t stored =
          gatherBytes(record + spot.bit / 8 + group % 2 * 8, spot.width == 0 ? 0 : 8);
      packed |= (stored >> (spot.bit % 8) & spot.mask() * kEachByte) << spot.shift;
    }
  } else if (codec.packing == Packing::SplitNibbles) {
    const int skipped = codec.bits == 5 ? 4 : 0;
    packed = gatherBytes(record + skipped + group % 2 * 8, 8) >> (group / 2 * 4) & 0x0F * kEachByte;
    fifths = static_cast<std::uint32_t>(gatherBytes(record + group, skipped / 4));
  } else if (codec.packing == Packing::BitPlanes) {
    const std::uint64_t planes =
        gatherBytes(record + group / kGroups * 4 * codec.bits + group % kGroups, codec.bits, 4);
#pragma unroll
    for (std::uint32_t i = 0; i < kGroup; ++i) {
      // The product gathers the lowest bit of each byte in the top four bits.
      const auto low = static_cast<std::uint32_t>(planes) >> i & 0x01010101U;
      codes[i] = low * 0x10204080U >> 28 | (static_cast<std::uint32_t>(planes >> 32) >> i & 1U)
                                               << 4;
    }
    return;
  } else {
    apart = codec.bits;
    packed = gatherBytes(record + group * codec.bits, (count * codec.bits + 7) / 8);
    if (codec.packing == Packing::HighNibbleFirst)
      packed = swapNibbles(static_cast<std::uint32_t>(packed));
  }
#pragma unroll
  for (std::uint32_t i = 0; i < kGroup; ++i) {
    codes[i] = (static_cast<std::uint32_t>(packed >> (i * apart)) & ((1U << codec.bits) - 1)) |
               (fifths >> i & 1U) << 4;
  }
}

__device__ __forceinline__ void decodeGroup(const Plan& plan, const Job& job, const float* levels,
                                            const Cell& cell, std::uint32_t group,
                                            std::uint32_t count, float (&values)[kGroup]) {
  const Codec& codec = plan.codec;
  const std::byte* record = job.grid.codes.at(cell.row, cell.blockInRow);
  if (codec.coding == Coding::Cast) {
#pragma unroll
    for (std::uint32_t i = 0; i < kGroup; ++i) {
      values[i] = weightAt(record, floatTypeOf(codec.castTo), group * kGroup + min(i, count - 1));
    }
    return;
  }
  std::uint32_t codes[kGroup];
  unpackGroup(plan, record, group, count, codes);
  const Step step =
      codec.superBlock == SuperBlock::None
          ? storedStep(codec, job.grid, cell, plan.nestedMap)
          : storedStep(plan.super, record, plan.super.groupSize == 16 ? group / 2 : group / 4);
#pragma unroll
  for (std::uint32_t i = 0; i < kGroup; ++i) values[i] = step.decode(levels[codes[i]]);
}

__device__ float levelOf(const Codec& codec, const Job& job, std::uint32_t code) {
  if (codec.coding != Coding::Codebook) return storedLevel(codec, code);
  return job.grid.levels != nullptr ? floatOf(loadNumber(job.grid.levels + 4 * code, 4))
                                    : job.book.levels[code];
}

/// A thread takes one group at a time, so that a warp's stores, which are most of the traffic, lie
/// side by side.
__global__ __launch_bounds__(kThreads) void decode(const __grid_constant__ Plan plan,
                                                   const Launch launch) {
  __shared__ float levels[kThreads];
  const Slice slice = launch.slices[blockIdx.x];
  const Job& job = stageJob(launch.jobs[slice.job]);
  if (plan.codec.bits <= 8 && threadIdx.x < 1U << plan.codec.bits) {
    levels[threadIdx.x] = levelOf(plan.codec, launch.jobs[slice.job], threadIdx.x);
  }
  __syncthreads();

  const std::uint32_t groupsPerBlock = (job.grid.blockSize + kGroup - 1) / kGroup;
  const std::uint32_t groups = (slice.end - slice.begin) * groupsPerBlock;
  for (std::uint32_t i = threadIdx.x; i < groups; i += kThreads) {
    const Cell cell = job.grid.cell(slice.begin + i / groupsPerBlock);
    const std::uint32_t group = i % groupsPerBlock;
    if (group * kGroup >= cell.size) continue;
    const std::uint32_t count = min(kGroup, cell.size - group * kGroup);
    float values[kGroup];
    decodeGroup(plan, job, levels, cell, group, count, values);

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

void launchDecode(const Plan& plan, const Launch& launch, cudaStream_t stream) {
  decode<<<launch.sliceCount, kThreads, 0, stream>>>(plan, launch);
}

}  // namespace quantscope::cuda
