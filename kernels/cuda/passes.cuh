#pragma once

#include "kernels/cuda/coders.cuh"
#include "kernels/cuda/meter.cuh"
#include "kernels/cuda/packing.cuh"
#include "kernels/cuda/traverse.cuh"

// What becomes of a block once its scale is chosen: bytes, statistics or a sum for fitting. A
// thread keeps its unit in registers from the load to the result, and all threads take the same
// branches, so deciding width, type and packing at run time costs a few instructions for each 32
// weights and keeps the build short.

namespace quantscope::cuda {

/// A unit in the registers, and how to encode it.
struct Loaded {
  const Codec& codec;  ///< In memory, where the careful paths can read it.
  const Unit& unit;
  const float (&weights)[kUnit];
  const Step& step;
  bool ordinary;  ///< Whole groups, of magnitudes that square safely.
};

// The careful paths go weight by weight with the reference's own functions. They serve ragged ends
// and extreme magnitudes.

__device__ __noinline__ inline Words encodeCarefully(const Codec& codec, const DeviceJob& job,
                                                     std::uint32_t first, std::uint32_t count,
                                                     Step step) {
  Words words;
#pragma unroll 1
  for (std::uint32_t i = 0; i < kUnit; ++i) {
    const float weight = i < count ? weightAt(job.weights, job.type, first + i) : 0;
    const std::uint32_t rank = codeOf(codec, job.book, step.normalize(weight)).rank;
    // Sign bits are flipped a word at a time, when they are stored.
    const std::uint32_t code = codec.permutes ? job.book.codes[rank] : rank;
    if (i < count || codec.packing != Packing::BitStream) gatherCode(words, codec, i, code);
  }
  return words;
}

__device__ __noinline__ inline Sums measureCarefully(const Codec& codec, const DeviceJob& job,
                                                     std::uint32_t first, std::uint32_t count,
                                                     Step step, bool counts) {
  Sums sums;
#pragma unroll 1
  for (std::uint32_t i = first; i < first + count; ++i) {
    const float weight = weightAt(job.weights, job.type, i);
    const Coded coded = codeOf(codec, job.book, step.normalize(weight));
    const float decoded = step.decode(coded.level);
    if (counts) countWeight(weight - decoded, coded.rank);
    sums = Combine()(sums, sumsOf(weight, decoded, i));
  }
  return sums;
}

template <typename Coder>
__device__ __forceinline__ Words gatherUnit(const Codec& codec, const DeviceJob& job,
                                            const Loaded& loaded) {
  const bool planes = Coder::kMayUsePlanes && codec.packing == Packing::BitPlanes;
  const std::uint32_t count = loaded.unit.count;
  if (!loaded.ordinary || (planes && count < kUnit)) {
    return encodeCarefully(loaded.codec, job, loaded.unit.first, count, loaded.step);
  }
  const Coder coder(codec);
  Gatherer<Coder> gatherer(planes, gatheredBits(codec));
#pragma unroll
  for (std::uint32_t group = 0; group < kGroups; ++group) {
    if (group > 0 && group * kGroup >= count) break;
    float normalized[kGroup];
    std::uint32_t marks[kGroup];
    normalizeGroup<Coder>(codec, loaded.step, loaded.weights + group * kGroup, normalized);
    coder.mark(normalized, marks);
    coder.permute(marks);
    gatherer.add(group, marks);
  }
  return gatherer.finish();
}

/// The steps that a pass may leave out.
struct PassBase {
  static constexpr int kThreads = kEncodeThreads;
  static constexpr int kResidentBlocks = 4;
  static constexpr int kSharedBytes = 0;
  static constexpr bool kWrites = false;

  __device__ void open() {}
  __device__ void endRound() {}
  __device__ void close(const Launch& /*launch*/, std::uint32_t /*job*/) {}
  __device__ void takeScale(const Codec& /*codec*/, const DeviceJob& /*job*/, const Cell& /*cell*/,
                            const Scaling& /*scaling*/) {}
};

__device__ __forceinline__ std::uint32_t storedScaleBits(const Codec& codec,
                                                         const Scaling& scaling) {
  return codec.bigEndianScale ? swapBytes(scaling.scaleBits) : scaling.scaleBits;
}

__device__ __forceinline__ void storeScaling(const Codec& codec, const Scaling& scaling,
                                             std::byte* scale, std::byte* offset) {
  const int bytes = scaleBytesOf(codec);
  storeNumber(scale, storedScaleBits(codec, scaling), bytes);
  if (codec.hasOffset()) storeNumber(offset, scaling.offsetBits, bytes);
}

struct Encoding : PassBase {
  static constexpr bool kWrites = true;

  __device__ void takeScale(const Codec& codec, const DeviceJob& job, const Cell& cell,
                            const Scaling& scaling) {
    storeScaling(codec, scaling, job.grid.scales.at(cell.row, cell.blockInRow),
                 job.grid.offsets.at(cell.row, cell.blockInRow));
  }

  template <typename Coder>
  __device__ void takeUnit(const Codec& codec, const DeviceJob& job, const Cell& cell,
                           const Loaded& loaded) {
    const Words words = gatherUnit<Coder>(codec, job, loaded);
    const Unit& unit = loaded.unit;
    const bool planes = Coder::kMayUsePlanes && codec.packing == Packing::BitPlanes;
    storeWords(job.grid.codes.at(unit.row, cell.blockInRow) + unit.index * 4 * codec.bits,
               packCodes<Coder>(codec, words),
               ((planes ? kUnit : unit.count) * codec.bits + 7) / 8);
  }
};

class Analysis : public PassBase {
 public:
  static constexpr int kThreads = kAnalyzeThreads;
  static constexpr int kResidentBlocks = 2;
  static constexpr int kSharedBytes = kCounterCount * sizeof(std::uint32_t);

  __device__ void open() { clearCounters<kCounterCount>(sharedCounters); }
  __device__ void endRound() { meter_.shareBar(); }

  __device__ void close(const Launch& launch, std::uint32_t job) {
    __syncthreads();
    flushCounters<kCounterCount>(sharedCounters, launch.counters + job * kJobCounterCount);
    reduceInto<kThreads>(launch.sums[blockIdx.x], meter_.sums());
  }

  __device__ void takeScale(const Codec& /*codec*/, const DeviceJob& job, const Cell& /*cell*/,
                            const Scaling& scaling) {
    if (job.countsScales) countScale(scaling.step.scale, scaling.status);
  }

  template <typename Coder>
  __device__ void takeUnit(const Codec& codec, const DeviceJob& job, const Cell& /*cell*/,
                           const Loaded& loaded) {
    const Unit& unit = loaded.unit;
    if (loaded.ordinary) {
      const Coder coder(codec);
#pragma unroll
      for (std::uint32_t group = 0; group < kGroups; ++group) {
        if (group > 0 && group * kGroup >= unit.count) break;
        const float* weights = loaded.weights + group * kGroup;
        float values[kGroup];
        std::uint32_t marks[kGroup];
        normalizeGroup<Coder>(codec, loaded.step, weights, values);
        coder.mark(values, marks);
#pragma unroll
        for (std::uint32_t i = 0; i < kGroup; ++i) {
          const float level = coder.level(marks[i], values[i]);
          values[i] = Coder::kMayShift ? loaded.step.decode(level) : level * loaded.step.scale;
        }
        meter_.addGroup<Coder>(weights, values, marks, unit.first + group * kGroup);
      }
      if (meter_.closeUnit()) return;
    }
    meter_.add(
        measureCarefully(loaded.codec, job, unit.first, unit.count, loaded.step, !loaded.ordinary));
  }

  __device__ void add(const Sums& sums) { meter_.add(sums); }

 private:
  Meter meter_;
};

/// Sums the weighted error, or whatever else its policy adds.
class Summing : public PassBase {
 public:
  __device__ void close(const Launch& launch, std::uint32_t /*job*/) {
    reduceInto<kThreads>(launch.exactSums[blockIdx.x], sum);
  }

  /// Fitting runs it only a few times for each tensor, so one plain loop serves all codings.
  template <typename Coder>
  __device__ void takeUnit(const Codec& codec, const DeviceJob& job, const Cell& /*cell*/,
                           const Loaded& loaded) {
    const Unit& unit = loaded.unit;
    ImportanceCursor importance(job, unit.first);
#pragma unroll 1
    for (std::uint32_t i = unit.first; i < unit.first + unit.count; ++i) {
      const float weight = weightAt(job.weights, job.type, i);
      const float level = codeOf(codec, job.book, loaded.step.normalize(weight)).level;
      sum.addError(importance.next(), weight - loaded.step.decode(level), job.perUnit);
    }
  }

  ExactSum sum;
};

}  // namespace quantscope::cuda
