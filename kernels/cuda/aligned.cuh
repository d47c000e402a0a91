#pragma once

#include <mutex>
#include <type_traits>

#include "kernels/codec/variants.h"
#include "kernels/cuda/spreads.cuh"
#include "kernels/cuda/two_level.cuh"
#include "kernels/cuda/warp_io.cuh"

// The fast kernel for rules on aligned jobs: whole blocks of a power of two, at multiples of 16
// bytes. Unit n simply lies at n times the unit's size, and so do its codes.

namespace quantscope::cuda {

template <typename Variant>
constexpr bool kTwoLevel = std::is_same_v<Variant, TwoLevelVariant>;

template <typename Variant>
constexpr bool kNested = std::is_base_of_v<BitsandbytesVariant<true>, Variant>;

template <typename Variant>
using CoderOf = std::conditional_t<
    Variant::kCoding == Coding::Affine, AffineCoder,
    std::conditional_t<Variant::kCoding == Coding::Codebook, LookupCoder<Variant::kWithinOne>,
                       std::conditional_t<kTwoLevel<Variant>, E2M1Coder, SmallFloatCoder>>>;

template <typename Variant, typename Pass>
using ScalerOf = std::conditional_t<
    kNested<Variant>, std::conditional_t<Pass::kWrites, ScaleNester, SpreadFinder>,
    std::conditional_t<kTwoLevel<Variant>, TwoLevelScaler, RuleScaler<CoderOf<Variant>>>>;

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
  if (position.keepsScale && !kNested<Variant>) {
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
    } else if (bytes == sizeof(uint2)) {
      __stwb(reinterpret_cast<uint2*>(out), {words.at[0], words.at[1]});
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
  // NVFP4's blocks are single units.
  const std::uint32_t shift =
      kTwoLevel<Variant> ? 0 : 31 - __clz(job.grid.blockSize / Variant::kSmallestBlock);
  const UnitRange range{shift, slice.begin << shift, slice.end << shift,
                        !kTwoLevel<Variant> && job.grid.sharesScale};
  const bool signsMatter = needsSigns(codec);

  WarpLoader<Variant::kSmallestBlock, Pass::kThreads> loader(
      job, range.begin + threadIdx.x / kWarp * kWarp, range.end, room);
  const WarpWriter writer(room + kWarp * unitBytes / kPieceBytes);
  ScalerOf<Variant, Pass> scaler(codec, job, range, constants.nestedMap);
  Pass pass;
  pass.open();
  Coder::prepare(codec, job.book);
  __syncthreads();

  for (std::uint32_t round = range.begin; round < range.end; round += Pass::kThreads) {
    scaler.beginRound(round);
    const UnitPosition position = range.positionIn(round);
    float weights[kUnit];
    Extrema extrema = loader.take(weights, signsMatter);
    extrema = range.sharesScale ? job.shared : joinExtrema(extrema, signsMatter, shift);
    const Scaling scaling = scaler.scalingOf(codec, position, extrema, weights);
    if (position.warpUnits == 0) continue;

    const float magnitude = extrema.magnitude();
    const bool inReach =
        Coder::kReach == INFINITY || magnitude <= Coder::kReach * scaling.step.divisor;
    // With && these would become branches.
    const bool ordinary = squaresSafely(magnitude) & inReach & isOrdinary(scaling.step);
    const Unit unit{min(position.unit, range.end - 1) * Variant::kSmallestBlock,
                    Variant::kSmallestBlock};
    const Loaded loaded{constants.codec, unit, weights, scaling.step, ordinary};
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

/// Fixes nearly all that is left to decide for the most used schemes of a variant.
template <typename General, ScaleType kScale>
struct FourBit : General {
  QS_INLINE static void specialize(Codec& codec) {
    codec.bits = 4;
    General::specialize(codec);
    codec.scaleType = kScale;
    codec.permutes = false;
    if (General::kCoding == Coding::Codebook) codec.low = -1;
  }
};

/// withVariant, but `int4`, `kbit4`, `nf4` and `nf4:nested` are encoded by variants of their own.
template <typename Pass, typename Use>
bool withFastestVariant(const Codec& codec, const Use& use) {
  if constexpr (Pass::kWrites) {
    if (withOneOf<FourBit<IntegerVariant<ScaleRule::SignedPeak>, ScaleType::F16>,
                  FourBit<KbitVariant<true>, ScaleType::E4M4>,
                  FourBit<BitsandbytesVariant<false>, ScaleType::F32>,
                  FourBit<BitsandbytesVariant<true>, ScaleType::F32>>(codec, use)) {
      return true;
    }
  }
  return withVariant(codec, use);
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
  if (!withFastestVariant<Pass>(constants.codec, choose)) return false;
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
