#pragma once

#include "kernels/cuda/coders.cuh"
#include "kernels/cuda/meter.cuh"
#include "kernels/cuda/packing.cuh"

// One kernel serves every block size, bit width and input type. A thread keeps a unit in registers
// from its load to its packed bytes, and all threads take the same branches, so that deciding at
// run time costs a few instructions for each 32 weights and keeps the build short.

namespace quantscope::cuda {

/// The part of a block that one thread takes in one pass.
struct Unit {
  std::uint32_t first = 0;  ///< Within the chunk.
  std::uint32_t count = 0;
  std::uint32_t index = 0;  ///< Within the block.
  bool real = false;        ///< A thread that has no unit repeats another's, and drops the result.
};

__device__ __forceinline__ Unit unitOf(const Cell& cell, std::uint32_t index) {
  const bool real = index * kUnit < cell.size;
  const std::uint32_t start = real ? index * kUnit : 0;
  return {cell.firstWeight + start, min(kUnit, cell.size - start), index, real};
}

__device__ __forceinline__ void load(const Job& job, const Unit& unit, float (&weights)[kUnit]) {
  const std::size_t offset = std::size_t{unit.first} * (job.type == FloatType::F32 ? 4 : 2);
  loadUnit(static_cast<const char*>(job.weights) + offset, job.type, unit.count, weights);
}

// The careful paths go weight by weight with the reference's own functions. They serve ragged ends
// and extreme magnitudes.

__device__ __noinline__ inline Words encodeCarefully(const Codec& codec, const Job& job, Unit unit,
                                                     Step step) {
  Words words;
  for (std::uint32_t i = 0; i < kUnit; ++i) {
    std::uint32_t code = paddingCode(codec, job.book, step);
    if (i < unit.count) {
      const float weight = weightAt(job.weights, job.type, unit.first + i);
      code = codeOf(codec, job.book, step.normalize(weight)).code;
    }
    gatherCode(words, codec, i, code);
  }
  return words;
}

__device__ __noinline__ inline Sums measureCarefully(const Codec& codec, const Job& job, Unit unit,
                                                     Step step, bool counts) {
  Sums sums;
  for (std::uint32_t i = unit.first; i < unit.first + unit.count; ++i) {
    const float weight = weightAt(job.weights, job.type, i);
    const Coded coded = codeOf(codec, job.book, step.normalize(weight));
    const float decoded = step.decode(coded.level);
    if (counts) countWeight(weight - decoded, coded.code);
    const double error = static_cast<double>(weight) - decoded;
    sums = Combine()(
        sums, {error * error, static_cast<double>(decoded) * decoded,
               static_cast<double>(weight) * decoded, rankOfError(fabsf(weight - decoded), i)});
  }
  return sums;
}

template <typename AnyCoder>
class Encoding {
 public:
  using Coder = AnyCoder;
  static constexpr int kThreads = kEncodeThreads;
  static constexpr int kBlocksPerMultiprocessor = 4;
  static constexpr int kSharedBytes = 0;

  __device__ void open() {}
  __device__ void close(const Launch& /*launch*/, std::uint32_t /*job*/) {}
  __device__ void endRound() {}

  __device__ void takeScale(const Codec& codec, const Job& job, const Cell& cell,
                            const Scaling& scaling) {
    const int bytes = bytesOf(codec.scaleType);
    storeNumber(job.grid.scales.at(cell.row, cell.blockInRow), scaling.scaleBits, bytes);
    if (Coder::kMayShift && codec.hasOffset()) {
      storeNumber(job.grid.offsets.at(cell.row, cell.blockInRow), scaling.offsetBits, bytes);
    }
  }

  __device__ void takeUnit(const Codec& codec, const Job& job, const Cell& cell, const Unit& unit,
                           const Step& step, bool ordinary, const float (&weights)[kUnit]) {
    const bool planes = Coder::kMayUsePlanes && codec.packing == Packing::BitPlanes;
    Words words;
    if (ordinary && (unit.count == kUnit || !planes)) {
      const Coder coder(codec);
      Gatherer<Coder> gatherer(planes, codec.bits);
#pragma unroll
      for (std::uint32_t group = 0; group < kGroups; ++group) {
        if (group > 0 && group * kGroup >= unit.count) break;
        float normalized[kGroup];
        std::uint32_t marks[kGroup];
        normalizeGroup(step, codec.divides, Coder::kMayShift, weights + group * kGroup, normalized);
        coder.mark(normalized, marks);
        gatherer.add(group, marks);
      }
      words = gatherer.finish();
    } else {
      words = encodeCarefully(codec, job, unit, step);
    }
    std::byte* out = job.grid.codes.at(cell.row, cell.blockInRow) + unit.index * 4 * codec.bits;
    storeCodes(out, planes, codec.bits, words, unit.count);
  }
};

template <typename AnyCoder>
class Analysis {
 public:
  using Coder = AnyCoder;
  static constexpr int kThreads = kAnalyzeThreads;
  static constexpr int kBlocksPerMultiprocessor = 2;
  static constexpr int kSharedBytes = kCounterCount * sizeof(std::uint32_t);

  __device__ void open() { clearCounters<kCounterCount>(sharedCounters); }
  __device__ void endRound() { meter_.shareBar(); }

  __device__ void close(const Launch& launch, std::uint32_t job) {
    __syncthreads();
    flushCounters<kCounterCount>(sharedCounters, launch.counters + job * kCounterCount);
    reduceInto<kThreads>(launch.sums[blockIdx.x], meter_.sums());
  }

  __device__ void takeScale(const Codec& /*codec*/, const Job& job, const Cell& /*cell*/,
                            const Scaling& scaling) {
    if (job.countsScales) countScale(scaling.step.scale, scaling.fate);
  }

  __device__ void takeUnit(const Codec& codec, const Job& job, const Cell& /*cell*/,
                           const Unit& unit, const Step& step, bool ordinary,
                           const float (&weights)[kUnit]) {
    if (ordinary) {
      const Coder coder(codec);
#pragma unroll
      for (std::uint32_t group = 0; group < kGroups; ++group) {
        if (group > 0 && group * kGroup >= unit.count) break;
        float values[kGroup];
        std::uint32_t marks[kGroup];
        normalizeGroup(step, codec.divides, Coder::kMayShift, weights + group * kGroup, values);
        coder.mark(values, marks);
#pragma unroll
        for (std::uint32_t i = 0; i < kGroup; ++i) {
          const float level = coder.level(marks[i]);
          values[i] = Coder::kMayShift ? step.decode(level) : level * step.scale;
        }
        meter_.template addGroup<Coder>(weights + group * kGroup, values, marks,
                                        unit.first + group * kGroup);
      }
      if (meter_.closeUnit()) return;
    }
    meter_.add(measureCarefully(codec, job, unit, step, !ordinary));
  }

 private:
  Meter meter_;
};

template <typename Pass>
__global__ __launch_bounds__(Pass::kThreads, Pass::kBlocksPerMultiprocessor) void quantize(
    const __grid_constant__ Codec codec, const Launch launch) {
  const Slice slice = launch.slices[blockIdx.x];
  const Job& job = stageJob(launch.jobs[slice.job]);
  Pass pass;
  pass.open();
  Pass::Coder::prepare(codec, launch.jobs[slice.job].book);
  __syncthreads();

  const std::uint32_t teamShift = job.teamShift;
  const std::uint32_t member = threadIdx.x & ((1U << teamShift) - 1);
  const std::uint32_t teamInWarp = threadIdx.x % kWarp >> teamShift;
  // Whole warps stay in the loop, for the sake of the shuffles.
  for (std::uint32_t first = slice.begin + (threadIdx.x / kWarp * kWarp >> teamShift);
       first < slice.end; first += Pass::kThreads >> teamShift) {
    const bool real = first + teamInWarp < slice.end;
    const Cell cell = job.grid.cell(real ? first + teamInWarp : first);

    float weights[kUnit];
    Extrema extrema;
    std::uint32_t round = 0;
    Unit unit;
    do {
      unit = unitOf(cell, round * kWarp + member);
      load(job, unit, weights);
      if (codec.rule == ScaleRule::Magnitude) {
#pragma unroll
        for (const float weight : weights) extrema.high = greater(extrema.high, fabsf(weight));
        extrema.low = 0;
      } else {
#pragma unroll
        for (const float weight : weights) extrema.include(weight);
      }
    } while (++round < job.passes);
    for (std::uint32_t apart = 1; apart < 1U << teamShift; apart *= 2) {
      extrema.low = lesser(extrema.low, __shfl_xor_sync(kAllLanes, extrema.low, apart));
      extrema.high = greater(extrema.high, __shfl_xor_sync(kAllLanes, extrema.high, apart));
    }
    if (job.grid.sharesScale) extrema = job.shared;

    const Scaling scaling = scalingByRule(codec, extrema);
    if (real && member == 0 && (!job.grid.sharesScale || cell.firstWeight == 0)) {
      pass.takeScale(codec, job, cell, scaling);
    }
    const bool tame = squaresSafely(extrema.magnitude());
    // Backwards, as the last unit is still in the registers and those before it in the cache.
    while (true) {
      if (real && unit.real) {
        pass.takeUnit(codec, job, cell, unit, scaling.step, tame && unit.count % kGroup == 0,
                      weights);
      }
      pass.endRound();
      if (--round == 0) break;
      unit = unitOf(cell, (round - 1) * kWarp + member);
      load(job, unit, weights);
    }
  }
  pass.close(launch, slice.job);
}

template <typename Pass>
void launchPass(const Codec& codec, const Launch& launch, cudaStream_t stream) {
  if (Pass::kSharedBytes > 0) {
    cudaFuncSetAttribute(quantize<Pass>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                         Pass::kSharedBytes);
  }
  quantize<Pass><<<launch.sliceCount, Pass::kThreads, Pass::kSharedBytes, stream>>>(codec, launch);
}

template <template <typename> class Pass>
void launchForCoding(const Codec& codec, const Launch& launch, cudaStream_t stream) {
  if (codec.coding == Coding::Affine) return launchPass<Pass<AffineCoder>>(codec, launch, stream);
  launchPass<Pass<CodebookCoder>>(codec, launch, stream);
}

}  // namespace quantscope::cuda
