#include "kernels/cuda/lattice.h"
#include "kernels/cuda/lattice_scanner.cuh"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/meter.cuh"
#include "kernels/families/lattice/search.h"

// A team takes a block, and each of its threads one span: encodeLatticeBlock, side by side.

namespace quantscope::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kRecordWords = (kLongestLatticeRecord + 3) / 4;
constexpr int kCounterBytes = kJobCounterCount * sizeof(std::uint32_t);

template <int kTeam, typename Join>
__device__ float overTeam(float value, const Join& join) {
#pragma unroll
  for (int apart = kTeam / 2; apart > 0; apart /= 2) {
    value = join(value, __shfl_xor_sync(kAllLanes, value, apart));
  }
  return value;
}

/// A `put` for a record of zeros in shared memory, in whose bytes several threads have bits.
struct PutInWords {
  std::uint32_t* words;

  __device__ void operator()(const BitPlace& place, int item, std::uint32_t value) const {
    if (place.width == 0) return;
    const int bit = place.bitOf(item);
    value &= place.mask();
    atomicOr(words + bit / 32, value << bit % 32);
    if (bit % 32 + place.width > 32) atomicOr(words + bit / 32 + 1, value >> (32 - bit % 32));
  }
};

/// All threads of a warp call it, with a null `record` where they have no block.
template <LatticeKind kKind>
__device__ void writeRecord(const SpanCode& code, std::uint32_t d, std::byte* record) {
  constexpr LatticeType type = latticeTypeOf(kKind);
  constexpr int kTeam = type.spans();
  __shared__ std::uint32_t records[kThreads / kTeam][kRecordWords];
  std::uint32_t* words = records[threadIdx.x / kTeam];
  const int member = static_cast<int>(threadIdx.x % kTeam);
  for (int i = member; i < kRecordWords; i += kTeam) words[i] = 0;
  __syncwarp();
  if (member == 0) putBlockScale(type, d, PutInWords{words});
  putSpan(type, member, code, PutInWords{words});
  __syncwarp();
  for (int i = member; i < type.recordBytes && record != nullptr; i += kTeam) {
    record[i] = reinterpret_cast<const std::byte*>(words)[i];
  }
  __syncwarp();
}

template <LatticeKind kKind>
__device__ void measureSpan(const DeviceJob& job, std::uint32_t first, const SpanCode& code,
                            const StoredScale& d, Sums& sums) {
  constexpr LatticeType type = latticeTypeOf(kKind);
  const float scale = d.value * type.multiple(code.subScale);
  countScale(scale, d.status);
#pragma unroll 1
  for (int group = 0; group < type.groupsPerSpan(); ++group, first += kLatticeGroup) {
    float values[kLatticeGroup];
    decodeGroup(type, UnrolledScanner<kKind>().grid, code.groups[group], scale, values);
    for (int i = 0; i < type.rowsPerGroup(); ++i) count(kRowCounters + code.groups[group].rows[i]);
    for (int j = 0; j < kLatticeGroup; ++j) {
      const float weight = weightAt(job.weights, job.type, first + j);
      count(bitsOf(weight - values[j]) >> Histogram::kKeyShift);
      sums = Combine()(sums, sumsOf(weight, values[j], first + j));
    }
  }
}

template <LatticeKind kKind>
__device__ void aimAt(const DeviceJob& job, std::uint32_t first, SpanSearch<kKind>& search) {
  constexpr int kSpan = latticeTypeOf(kKind).span;
  float weights[kSpan];
  float importances[kSpan];
  ImportanceCursor importance(job, first);
  for (int j = 0; j < kSpan; ++j) {
    weights[j] = weightAt(job.weights, job.type, first + j);
    importances[j] = importance.next();
  }
  search.aim(weights, importances);
}

template <LatticeKind kKind>
__global__ __launch_bounds__(kThreads,
                             2) void quantizeLattice(const __grid_constant__ Launch launch,
                                                     bool measures) {
  constexpr LatticeType type = latticeTypeOf(kKind);
  constexpr int kTeam = type.spans();
  const Slice slice = launch.slice(blockIdx.x);
  const DeviceJob& job = launch.job(slice.job);
  if (measures) clearCounters<kJobCounterCount>(sharedCounters);
  __syncthreads();

  Sums sums;
  for (std::uint32_t start = slice.begin; start < slice.end; start += kThreads / kTeam) {
    const bool real = start + threadIdx.x / kTeam < slice.end;
    const std::uint32_t block = real ? start + threadIdx.x / kTeam : start;
    const std::uint32_t first = block * kLatticeBlock + threadIdx.x % kTeam * type.span;
    SpanSearch<kKind> search;
    aimAt(job, first, search);
    const float wanted =
        overTeam<kTeam>(search.wanted(), [](float a, float b) { return greater(a, b); });
    const SpanChoice choice =
        search.search(UnrolledScanner<kKind>(), firstBlockScale<kKind>(wanted));
    const auto add = [](float a, float b) { return a + b; };
    const StoredScale d = fittedBlockScale({overTeam<kTeam>(choice.overlap.products, add),
                                            overTeam<kTeam>(choice.overlap.squares, add)});
    if (!measures) {
      writeRecord<kKind>(choice.code, d.bits,
                         real ? type.recordOfRows(job.grid.codes.at(0, block)) : nullptr);
    } else if (real) {
      measureSpan<kKind>(job, first, choice.code, d, sums);
    }
  }
  if (!measures) return;
  __syncthreads();
  flushCounters<kJobCounterCount>(sharedCounters, launch.counters + slice.job * kJobCounterCount);
  reduceInto<kThreads>(launch.sums[blockIdx.x], sums);
}

/// A thread decodes a group. Its warp's values pass through shared memory, to be stored in order.
template <LatticeKind kKind>
__global__ __launch_bounds__(kThreads) void decodeLattice(const __grid_constant__ Launch launch) {
  constexpr LatticeType type = latticeTypeOf(kKind);
  __shared__ __align__(16) float blocks[kThreads / kWarp][kLatticeBlock];
  const Slice slice = launch.slice(blockIdx.x);
  const DeviceJob& job = launch.job(slice.job);
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  float* values = blocks[threadIdx.x / kWarp];
  for (std::uint32_t block = slice.begin + threadIdx.x / kWarp; block < slice.end;
       block += kThreads / kWarp) {
    const std::byte* record = type.recordOfRows(job.grid.codes.at(0, block));
    decodeGroup(type, UnrolledScanner<kKind>().grid, storedGroup(type, record, lane),
                storedSpanScale(type, record, lane), values + lane * kLatticeGroup);
    __syncwarp();
    float* out = static_cast<float*>(job.weights) + block * kLatticeBlock;
    for (int i = lane; i < kLatticeBlock; i += kWarp) out[i] = values[i];
    __syncwarp();
  }
}

}  // namespace

void launchLattice(Measures what, const SchemeConstants& constants, const Launch& launch,
                   cudaStream_t stream) {
  auto* kernel = withKind(static_cast<LatticeKind>(constants.kind),
                          [](auto kind) { return &quantizeLattice<decltype(kind)::value>; });
  const bool measures = what != Measures::Nothing;
  if (measures)
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kCounterBytes));
  kernel<<<launch.sliceCount, kThreads, measures ? kCounterBytes : 0, stream>>>(launch, measures);
}

void launchLatticeDecode(const SchemeConstants& constants, const Launch& launch,
                         cudaStream_t stream) {
  auto* kernel = withKind(static_cast<LatticeKind>(constants.kind),
                          [](auto kind) { return &decodeLattice<decltype(kind)::value>; });
  kernel<<<launch.sliceCount, kThreads, 0, stream>>>(launch);
}

}  // namespace quantscope::cuda
