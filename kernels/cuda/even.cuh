#pragma once

#include <mutex>

#include "kernels/codec/forms.h"
#include "kernels/cuda/blocks.cuh"
#include "kernels/cuda/spreads.cuh"
#include "kernels/cuda/warp_io.cuh"

// The fast kernel for rules on even jobs: aligned, in whole blocks whose size is a power of two.
// Unit n simply lies at n times the unit's size, and so do its codes.

namespace quantscope::cuda {

/// One thread's place in an even job.
struct Seat {
  std::uint32_t unit = 0;
  std::uint32_t block = 0;
  std::uint32_t member = 0;     ///< The unit's index within the block.
  std::uint32_t warpUnits = 0;  ///< How many lanes of its warp have a unit.
  bool real = false;
  bool keepsScale = false;
};

template <typename Form>
__device__ __forceinline__ void writeEvenly(const Codec& codec, const Job& job, const Seat& seat,
                                            const Scaling& scaling, const Loaded& loaded,
                                            const WarpWriter& writer) {
  using Coder = CoderOf<Form>;
  using Piece = typename Form::Piece;
  const Words words = packCodes<Coder>(codec, gatherUnit<Coder>(codec, job, loaded));
  const std::uint32_t bytes = Form::kSmallestBlock / 8 * codec.bits;
  const std::uint32_t lane = threadIdx.x % kWarp;
  const Grid& grid = job.grid;
  const auto recordIn = [](const FieldPlace& place, std::uint32_t block) {
    return place.first + std::uint64_t{block} * place.recordBytes;
  };

  if (sizeof(Piece) < 4 && codec.interleaved) {
    // Each unit is a record: the scale, any offset, and the codes.
    const std::uint32_t lead = scaleBytesOf(codec) * (codec.hasOffset() ? 2 : 1);
    writer.put<Piece>(lane * (lead + bytes), {{scaling.scaleBits | scaling.offsetBits << 16}},
                      lead);
    writer.put<Piece>(lane * (lead + bytes) + lead, words, bytes);
    writer.flush(recordIn(grid.scales, seat.block - lane), seat.warpUnits * (lead + bytes));
    return;
  }
  if (codec.interleaved) {
    // A record is a word of scale and the codes of one or more units, and may span several warps.
    const std::uint32_t lead = seat.member == 0 ? 4 : 0;
    const std::uint32_t begin = seat.unit * bytes + 4 * (seat.block + 1) - lead;
    const std::uint32_t warpBegin = __shfl_sync(kAllLanes, begin, 0);
    const std::uint32_t warpEnd = __shfl_sync(kAllLanes, begin + lead + bytes, seat.warpUnits - 1);
    writer.put<std::uint32_t>(begin - warpBegin, {{storedScaleBits(codec, scaling)}}, lead);
    writer.put<std::uint32_t>(begin + lead - warpBegin, words, bytes);
    writer.flushWords(grid.scales.first + warpBegin, warpEnd - warpBegin);
    return;
  }
  if (seat.keepsScale) {
    storeScaling(codec, scaling, recordIn(grid.scales, seat.block),
                 recordIn(grid.offsets, seat.block));
  }
  if ((bytes & (bytes - 1)) != 0) {
    writer.put<std::uint32_t>(lane * bytes, words, bytes);
    writer.flush(grid.codes.first + std::uint64_t{seat.unit - lane} * bytes,
                 seat.warpUnits * bytes);
  } else if (seat.real) {
    std::byte* out = grid.codes.first + std::uint64_t{seat.unit} * bytes;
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

template <typename Form, typename Pass>
__global__ __launch_bounds__(Pass::kThreads, Pass::kResidentBlocks) void quantizeEvenly(
    const __grid_constant__ Plan plan, const __grid_constant__ Launch launch) {
  using Coder = CoderOf<Form>;
  Codec codec = plan.codec;
  Form::pin(codec);
  const Slice slice = launch.slice(blockIdx.x);
  const Job& job = stageJob(launch.job(slice.job));
  __syncthreads();

  const std::uint32_t unitBytes = Form::kSmallestBlock * launch.widestWeight;
  uint4* room = reinterpret_cast<uint4*>(sharedCounters) +
                (Pass::kSharedBytes + threadIdx.x / kWarp * warpRoom<Pass>(unitBytes)) / kLane;
  const std::uint32_t shift = 31 - __clz(job.grid.blockSize / Form::kSmallestBlock);
  const std::uint32_t end = slice.end << shift;
  const WarpLoader<Form::kSmallestBlock> loader(job, end, room);
  const WarpWriter writer(room + kWarp * unitBytes / kLane);
  const bool signsMatter = needsSigns(codec);
  const std::uint32_t lane = threadIdx.x % kWarp;

  SpreadScout<Pass::kThreads> scout(job, shift, slice.begin << shift, end);

  loader.request((slice.begin << shift) + threadIdx.x - lane);
  Pass pass;
  pass.open();
  Coder::prepare(codec, job.book);
  __syncthreads();

  for (std::uint32_t first = slice.begin << shift; first < end; first += Pass::kThreads) {
    const std::uint32_t warpFirst = first + threadIdx.x - lane;
    Seat seat{warpFirst + lane, (warpFirst + lane) >> shift,
              (warpFirst + lane) & ((1U << shift) - 1), min(end - min(warpFirst, end), kWarp)};
    seat.real = seat.unit < end;
    seat.keepsScale = seat.real && (job.grid.sharesScale ? seat.unit : seat.member) == 0;

    if (codec.nested) scout.reach(first);
    float weights[kUnit];
    loader.take(weights, warpFirst + Pass::kThreads);
    // The others are bound by instructions, not by memory.
    if (Pass::kWrites && Form::kSmallestBlock == kUnit && !codec.nested) {
      loader.announce(seat.unit + 2 * Pass::kThreads);
    }
    Extrema extrema = job.shared;
    if (!job.grid.sharesScale) {
      extrema = {};
      includeUnit<Form::kSmallestBlock>(extrema, signsMatter, weights);
      extrema = joinExtrema(extrema, signsMatter, shift);
    }
    if (seat.warpUnits == 0) continue;

    const std::uint32_t last = min(seat.unit, end - 1);
    ScaleFrame frame{job.factor, 0, plan.nestedMap};
    if (codec.nested) frame.spread = scout.spreadAt(last);
    const bool tame = squaresSafely(extrema.magnitude());
    const Scaling scaling = scalingOfUnit<Coder>(codec, frame, extrema, weights);
    const Unit unit{last * Form::kSmallestBlock, Form::kSmallestBlock};
    const bool inReach = !Form::kWithinOne || extrema.magnitude() <= scaling.step.divisor;
    const Loaded loaded{plan.codec, unit, weights, scaling.step,
                        tame && inReach && isOrdinary(scaling.step)};
    if constexpr (Pass::kWrites) {
      writeEvenly<Form>(codec, job, seat, scaling, loaded, writer);
    } else {
      if (seat.keepsScale) pass.takeScale(codec, job, {}, scaling);
      if (seat.real) pass.template takeUnit<Coder>(codec, job, {}, loaded);
      pass.endRound();
    }
  }
  pass.close(launch, slice.job);
}

/// False where no form fits the scheme, or the GPU has too little shared memory.
template <typename Pass>
bool launchEvenly(const Plan& plan, const Launch& launch, cudaStream_t stream) {
  void (*kernel)(Plan, Launch) = nullptr;
  std::uint32_t unitSize = 0;
  const auto choose = [&](auto form) {
    kernel = quantizeEvenly<decltype(form), Pass>;
    unitSize = form.kSmallestBlock;
  };
  if (!withForm(plan.codec, choose)) return false;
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
  kernel<<<launch.sliceCount, Pass::kThreads, bytes, stream>>>(plan, launch);
  return true;
}

}  // namespace quantscope::cuda
