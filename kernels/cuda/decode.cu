#include "kernels/cuda/thread_block.cuh"
#include "kernels/cuda/unit_io.cuh"

// Threads first work out one stretch each: weights that share a step. Then they take four weights
// at a time, so that a warp's stores, which are most of the traffic, fill whole lines.

namespace quantscope::cuda {
namespace {

constexpr int kThreads = 256;
constexpr std::uint32_t kQuad = 4;
constexpr std::uint32_t kEachByte = 0x01010101U;

struct alignas(16) Stretch {
  const std::byte* record;
  std::uint32_t firstWeight;
  std::uint32_t size;
};

/// Up to four bytes that lie `stride` apart.
__device__ __forceinline__ std::uint32_t gatherBytes(const std::byte* first, std::uint32_t count,
                                                     std::uint32_t stride = 1) {
  std::uint32_t bytes = 0;
#pragma unroll
  for (std::uint32_t i = 0; i < 4; ++i) {
    const std::uint32_t byte =
        i < count ? __ldg(reinterpret_cast<const std::uint8_t*>(first) + stride * i) : 0;
    bytes += byte << (8 * i);
  }
  return bytes;
}

/// Moves the four lowest bits to the lowest bit of each byte.
__device__ __forceinline__ std::uint32_t spreadBits(std::uint32_t bits) {
  return (bits & 0xFU) * 0x00204081U & kEachByte;
}

/// A reader gives the codes of a stretch's quad, of which `count` exist, `apart()` bits apart.
struct BlockReader {
  static constexpr std::uint32_t kStretchesPerBlock = 1;
  const Plan& plan;

  __device__ static std::uint32_t apart() { return 8; }

  __device__ void describe(const Job& job, const Cell& cell, Stretch& stretch, float2& line) const {
    stretch = {job.grid.codes.at(cell.row, cell.blockInRow), cell.firstWeight, cell.size};
    if (plan.codec.coding == Coding::Cast) return;
    const Step step = storedStep(plan.codec, job.grid, cell, plan.nestedMap);
    line = {step.scale, step.offset};
  }
};

struct StreamReader : BlockReader {
  __device__ std::uint32_t apart() const { return plan.codec.bits; }

  __device__ std::uint32_t codes(const std::byte* record, std::uint32_t quad,
                                 std::uint32_t count) const {
    const std::uint32_t bit = quad * kQuad * apart();
    const std::uint32_t word = gatherBytes(record + bit / 8, (bit % 8 + count * apart() + 7) / 8);
    return plan.codec.packing == Packing::HighNibbleFirst ? swapNibbles(word) : word >> (bit % 8);
  }
};

struct PlaneReader : BlockReader {
  __device__ std::uint32_t codes(const std::byte* record, std::uint32_t quad,
                                 std::uint32_t /*count*/) const {
    const auto* words = reinterpret_cast<const std::uint32_t*>(record) + quad / 8 * plan.codec.bits;
    std::uint32_t codes = 0;
#pragma unroll
    for (int plane = 0; plane < 5; ++plane) {
      const std::uint32_t word = plane < plan.codec.bits ? __ldg(words + plane) : 0;
      codes += spreadBits(word >> (quad % 8 * kQuad)) << plane;
    }
    return codes;
  }
};

struct NibbleReader : BlockReader {
  __device__ std::uint32_t codes(const std::byte* record, std::uint32_t quad,
                                 std::uint32_t /*count*/) const {
    const bool fifths = plan.codec.bits == 5;
    const std::uint32_t low =
        gatherBytes(record + (fifths ? 4 : 0) + quad % 4 * kQuad, 4) >> (quad / 4 * 4);
    const std::uint32_t high = gatherBytes(record + quad / 2, fifths ? 1 : 0) >> (quad % 2 * kQuad);
    return (low & 0x0F * kEachByte) | spreadBits(high) << 4;
  }
};

struct CastReader : BlockReader {};

/// A stretch is a run. A thread always meets the same run of a record, in either step.
class SuperReader {
 public:
  static constexpr std::uint32_t kStretchesPerBlock = kSuperBlockSize / kRunLength;

  __device__ explicit SuperReader(const Plan& plan) : format_(staged(plan.super)) {
    const Spot* run = format_.runs[threadIdx.x / (kRunLength / kQuad) % kStretchesPerBlock];
    spots_[0] = run[0];
    spots_[1] = run[1];
  }

  __device__ static std::uint32_t apart() { return 8; }

  __device__ void describe(const Job& job, const Cell& cell, Stretch& stretch, float2& line) const {
    const std::uint32_t first = threadIdx.x % kStretchesPerBlock * kRunLength;
    stretch = {job.grid.codes.at(cell.row, cell.blockInRow), cell.firstWeight + first, kRunLength};
    const Step step =
        storedStep(format_, stretch.record, format_.groupSize == 16 ? first / 16 : first / 32);
    line = {step.scale, step.offset};
  }

  __device__ std::uint32_t codes(const std::byte* record, std::uint32_t quad,
                                 std::uint32_t /*count*/) const {
    std::uint32_t codes = 0;
#pragma unroll
    for (const Spot& spot : spots_) {
      const std::uint32_t stored =
          gatherBytes(record + spot.bit / 8 + quad * kQuad, spot.width == 0 ? 0 : 4);
      codes |= (stored >> (spot.bit % 8) & spot.mask() * kEachByte) << spot.shift;
    }
    return codes;
  }

 private:
  /// Constant memory would serve the lanes' different entries one after another.
  __device__ static const SuperFormat& staged(const SuperFormat& format) {
    __shared__ std::uint32_t words[sizeof format / 4];
    static_assert(sizeof format / 4 <= kThreads);
    if (threadIdx.x < sizeof format / 4)
      words[threadIdx.x] = reinterpret_cast<const std::uint32_t*>(&format)[threadIdx.x];
    __syncthreads();
    return *reinterpret_cast<const SuperFormat*>(words);
  }

  const SuperFormat& format_;
  Spot spots_[2];
};

__device__ float levelOf(const Codec& codec, const Job& job, std::uint32_t code) {
  if (codec.coding != Coding::Codebook) return storedLevel(codec, code);
  return job.grid.levels != nullptr ? floatOf(loadNumber(job.grid.levels + 4 * code, 4))
                                    : job.book.levels[code];
}

__device__ __forceinline__ void storeQuad(float* out, const float (&values)[kQuad],
                                          std::uint32_t count) {
  if (count == kQuad && isAligned(out, 16)) {
    __stwb(reinterpret_cast<float4*>(out), {values[0], values[1], values[2], values[3]});
    return;
  }
#pragma unroll
  for (std::uint32_t i = 0; i < kQuad; ++i) {
    if (i < count) __stwb(out + i, values[i]);
  }
}

/// Starts a super-block on its way, as its stretches take too long for other threads to hide the
/// wait. The other readers are faster without.
__device__ __forceinline__ void prefetch(const Grid& grid, const Cell& cell) {
  constexpr std::uint32_t kParts = SuperReader::kStretchesPerBlock;
  const std::byte* part = grid.codes.at(cell.row, cell.blockInRow) +
                          threadIdx.x % kParts * grid.codes.recordBytes / kParts;
  asm volatile("prefetch.global.L2 [%0];" : : "l"(part));
}

template <typename Reader>
__global__ __launch_bounds__(kThreads, 4) void decode(const __grid_constant__ Plan plan,
                                                      const Launch launch) {
  constexpr bool kCasts = std::is_same_v<Reader, CastReader>;
  constexpr int kInFlight = 4;
  constexpr std::uint32_t kBlocksAtOnce = kThreads / Reader::kStretchesPerBlock;
  __shared__ float levels[kThreads];
  __shared__ Stretch stretches[kThreads];
  __shared__ float2 lines[kThreads];
  const Slice slice = launch.slices[blockIdx.x];
  const Job& job = stageJob(launch.jobs[slice.job]);
  if (!kCasts && threadIdx.x < 1U << plan.codec.bits) {
    levels[threadIdx.x] = levelOf(plan.codec, launch.jobs[slice.job], threadIdx.x);
  }
  const Reader reader{plan};
  __syncthreads();

  const std::uint32_t quadsEach =
      (job.grid.blockSize / Reader::kStretchesPerBlock + kQuad - 1) / kQuad;
  float* const out = static_cast<float*>(job.weights);
  for (std::uint32_t first = slice.begin; first < slice.end; first += kBlocksAtOnce) {
    const std::uint32_t block = first + threadIdx.x / Reader::kStretchesPerBlock;
    if (std::is_same_v<Reader, SuperReader> && block + kBlocksAtOnce < slice.end) {
      prefetch(job.grid, job.grid.cell(block + kBlocksAtOnce));
    }
    if (block < slice.end) {
      reader.describe(job, job.grid.cell(block), stretches[threadIdx.x], lines[threadIdx.x]);
    }
    __syncthreads();

    const std::uint32_t quads =
        min((slice.end - first) * Reader::kStretchesPerBlock, kThreads) * quadsEach;
    for (std::uint32_t start = threadIdx.x; start < quads; start += kInFlight * kThreads) {
      float values[kInFlight][kQuad];
      std::uint32_t codes[kInFlight];
      std::uint32_t owners[kInFlight];
      std::uint32_t counts[kInFlight];
      std::uint32_t places[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        // Past the end, a thread reads its first quad again, and stores none of it.
        const bool exists = start + i * kThreads < quads;
        const std::uint32_t index = exists ? start + i * kThreads : start;
        owners[i] = index / quadsEach;
        const Stretch stretch = stretches[owners[i]];
        std::uint32_t quad = index - owners[i] * quadsEach;
        const bool inBlock = quad * kQuad < stretch.size;
        if (!inBlock) quad = 0;
        const std::uint32_t count = min(kQuad, stretch.size - quad * kQuad);
        counts[i] = exists && inBlock ? count : 0;
        places[i] = stretch.firstWeight + quad * kQuad;
        if constexpr (kCasts) {
#pragma unroll
          for (std::uint32_t j = 0; j < kQuad; ++j) {
            values[i][j] = weightAt(stretch.record, floatTypeOf(plan.codec.castTo),
                                    quad * kQuad + min(j, count - 1));
          }
        } else {
          codes[i] = reader.codes(stretch.record, quad, count);
        }
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if constexpr (!kCasts) {
          const float2 line = lines[owners[i]];
#pragma unroll
          for (std::uint32_t j = 0; j < kQuad; ++j) {
            const std::uint32_t code =
                codes[i] >> (j * reader.apart()) & ((1U << plan.codec.bits) - 1);
            values[i][j] = Step{line.x, line.y}.decode(levels[code]);
          }
        }
        storeQuad(out + places[i], values[i], counts[i]);
      }
    }
    __syncthreads();
  }
}

}  // namespace

void launchDecode(const Plan& plan, const Launch& launch, cudaStream_t stream) {
  const Codec& codec = plan.codec;
  auto* kernel = decode<StreamReader>;
  if (codec.packing == Packing::BitPlanes) kernel = decode<PlaneReader>;
  if (codec.packing == Packing::SplitNibbles) kernel = decode<NibbleReader>;
  if (codec.superBlock != SuperBlock::None) kernel = decode<SuperReader>;
  if (codec.coding == Coding::Cast) kernel = decode<CastReader>;
  kernel<<<launch.sliceCount, kThreads, 0, stream>>>(plan, launch);
}

}  // namespace quantscope::cuda
