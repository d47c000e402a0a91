#pragma once

#include <mutex>

#include "kernels/codec/variants.h"
#include "kernels/cuda/blocks.cuh"
#include "kernels/cuda/spreads.cuh"
#include "kernels/cuda/warp_io.cuh"

// The fast kernel for rules on aligned jobs: whole blocks of a power of two, at multiples of 16
// bytes. Unit n simply lies at n times the unit's size, and so do its codes.

namespace quantscope::cuda {

/// One thread's location in an aligned job.
struct UnitPosition {
  std::uint32_t unit = 0;
  std::uint32_t block = 0;
  std::uint32_t member = 0;     ///< The unit's index within the block.
  std::uint32_t warpUnits = 0;  ///< How many lanes of its warp have a unit.
  bool real = false;
  bool keepsScale = false;
};

template <typename Variant>
__device__ __forceinline__ void writeAligned(const Codec& codec, const DeviceJob& job,
                                             const UnitPosition& position, const Scaling& scaling,
                                             const Loaded& loaded, const WarpWriter& writer) {
  using Coder = CoderOf<Variant>;
  using Piece = typename Variant::Piece;
  const Words words = packCodes<Coder>(codec, gatherUnit<Coder>(codec, job, loaded));
  const std::uint32_t bytes = Variant::kSmallestBlock / 8 * codec.bits;
  const std::uint32_t lane = threadIdx.x % kWarp;
  const Grid& grid = job.grid;
  const auto recordIn = [](const FieldLocation& location, std::uint32_t block) {
    return location.first + std::uint64_t{block} * location.recordBytes;
  };

  if (sizeof(Piece) < 4 && codec.interleaved) {
    // Each unit is a record: the scale, any offset, and the codes.
    const std::uint32_t lead = scaleBytesOf(codec) * (codec.hasOffset() ? 2 : 1);
    writer.put<Piece>(lane * (lead + bytes), {{scaling.scaleBits | scaling.offsetBits << 16}},
                      lead);
    writer.put<Piece>(lane * (lead + bytes) + lead, words, bytes);
    writer.flush(recordIn(grid.scales, position.block - lane), position.warpUnits * (lead + bytes));
    return;
  }
  if (codec.interleaved) {
    // A record is a word of scale and the codes of one or more units, and may span several warps.
    const std::uint32_t lead = position.member == 0 ? 4 : 0;
    const std::uint32_t begin = position.unit * bytes + 4 * (position.block + 1) - lead;
    const std::uint32_t warpBegin = __shfl_sync(kAllLanes, begin, 0);
    const std::uint32_t warpEnd =
        __shfl_sync(kAllLanes, begin + lead + bytes, position.warpUnits - 1);
    writer.put<std::uint32_t>(begin - warpBegin, {{storedScaleBits(codec, scaling)}}, lead);
    writer.put<std::uint32_t>(begin + lead - warpBegin, words, bytes);
    writer.flushWords(grid.scales.first + warpBegin, warpEnd - warpBegin);
    return;
  }
  if (position.keepsScale) {
    storeScaling(codec, scaling, recordIn(grid.scales, position.block),
                 recordIn(grid.offsets, position.block));
  }
  if ((bytes & (bytes - 1)) != 0) {
    writer.put<std::uint32_t>(lane * bytes, words, bytes);
    writer.flush(grid.codes.first + std::uint64_t{position.unit - lane} * bytes,
                 position.warpUnits * bytes);
  } else if (position.real) {
    std::byte* out = grid.codes.first + std::uint64_t{position.unit} * bytes;
    if (bytes == sizeof(uint4)) {
      __stwb(reinterpret_cast<uint4*>(out), {words.at[0], words.at[1], words.at[2], words.at[3]});
    } else {
      storeWords(out, words, bytes);
    }
  }
}

/// The shared memory of a warp that loads `unitBytes` in each lane.
template <typename Pass>
QS_INLINE constexpr std::uint32_t warpRoom(std::uint32_t unitBytes) {
  return kWarp * unitBytes + (Pass::kWrites ? WarpWriter::kMostBytes : 0);
}

template <typename Variant, typename Pass>
__global__ __launch_bounds__(Pass::kThreads, Pass::kResidentBlocks) void quantizeAligned(
    const __grid_constant__ SchemeConstants constants, const __grid_constant__ Launch launch) {
  using Coder = CoderOf<Variant>;
  Codec codec = constants.codec;
  Variant::specialize(codec);
  const Slice slice = launch.slice(blockIdx.x);
  const DeviceJob& job = stageJob(launch.job(slice.job));
  __syncthreads();

  const std::uint32_t unitBytes = Variant::kSmallestBlock * launch.widestWeight;
  uint4* room =
      reinterpret_cast<uint4*>(sharedCounters) +
      (Pass::kSharedBytes + threadIdx.x / kWarp * warpRoom<Pass>(unitBytes)) / kPieceBytes;
  const std::uint32_t shift = 31 - __clz(job.grid.blockSize / Variant::kSmallestBlock);
  const std::uint32_t end = slice.end << shift;
  const WarpLoader<Variant::kSmallestBlock> loader(job, end, room);
  const WarpWriter writer(room + kWarp * unitBytes / kPieceBytes);
  const bool signsMatter = needsSigns(codec);
  const std::uint32_t lane = threadIdx.x % kWarp;

  SpreadFinder<Pass::kThreads> finder(job, shift, slice.begin << shift, end);

  loader.request((slice.begin << shift) + threadIdx.x - lane);
  Pass pass;
  pass.open();
  Coder::prepare(codec, job.book);
  __syncthreads();

  for (std::uint32_t first = slice.begin << shift; first < end; first += Pass::kThreads) {
    const std::uint32_t warpFirst = first + threadIdx.x - lane;
    UnitPosition position{warpFirst + lane, (warpFirst + lane) >> shift,
                          (warpFirst + lane) & ((1U << shift) - 1),
                          min(end - min(warpFirst, end), kWarp)};
    position.real = position.unit < end;
    position.keepsScale =
        position.real && (job.grid.sharesScale ? position.unit : position.member) == 0;

    if (codec.nested) finder.reach(first);
    float weights[kUnit];
    loader.take(weights, warpFirst + Pass::kThreads);
    // The others are bound by instructions, not by memory.
    if (Pass::kWrites && Variant::kSmallestBlock == kUnit && !codec.nested) {
      loader.announce(position.unit + 2 * Pass::kThreads);
    }
    Extrema extrema = job.shared;
    if (!job.grid.sharesScale) {
      extrema = {};
      includeUnit<Variant::kSmallestBlock>(extrema, signsMatter, weights);
      extrema = joinExtrema(extrema, signsMatter, shift);
    }
    if (position.warpUnits == 0) continue;

    const std::uint32_t last = min(position.unit, end - 1);
    ScaleFrame frame{job.factor, 0, constants.nestedMap};
    if (codec.nested) frame.spread = finder.spreadAt(last);
    const bool tame = squaresSafely(extrema.magnitude());
    const Scaling scaling = scalingOfUnit<Coder>(codec, frame, extrema, weights);
    const Unit unit{last * Variant::kSmallestBlock, Variant::kSmallestBlock};
    const bool inReach = !Variant::kWithinOne || extrema.magnitude() <= scaling.step.divisor;
    const Loaded loaded{constants.codec, unit, weights, scaling.step,
                        tame && inReach && isOrdinary(scaling.step)};
    if constexpr (Pass::kWrites) {
      writeAligned<Variant>(codec, job, position, scaling, loaded, writer);
    } else {
      if (position.keepsScale) pass.takeScale(codec, job, {}, scaling);
      if (position.real) pass.template takeUnit<Coder>(codec, job, {}, loaded);
      pass.endRound();
    }
  }
  pass.close(launch, slice.job);
}

/// False where no variant fits the scheme, or the GPU has too little shared memory.
template <typename Pass>
bool launchAligned(const SchemeConstants& constants, const Launch& launch, cudaStream_t stream) {
  void (*kernel)(SchemeConstants, Launch) = nullptr;
  std::uint32_t unitSize = 0;
  const auto choose = [&](auto variant) {
    kernel = quantizeAligned<decltype(variant), Pass>;
    unitSize = variant.kSmallestBlock;
  };
  if (!withVariant(constants.codec, choose)) return false;
  const int bytes =
      Pass::kSharedBytes + Pass::kThreads / kWarp * warpRoom<Pass>(unitSize * launch.widestWeight);
  // The limit is one for the whole process, and other threads may need another.
  static std::mutex limiting;
  const std::lock_guard lock(limiting);
  if (cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes) !=
      cudaSuccess) {
    cudaGetLastError();
    return false;
  }
  kernel<<<launch.sliceCount, Pass::kThreads, bytes, stream>>>(constants, launch);
  return true;
}

}  // namespace quantscope::cuda
