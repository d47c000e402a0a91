#include "kernels/codec/record_codes.h"
#include "kernels/cuda/narrowing.cuh"
#include "kernels/cuda/services.h"
#include "kernels/cuda/thread_block.cuh"
#include "kernels/cuda/unit_io.cuh"

// Each thread fetches one stretch, weights that share a step, into shared memory, so that a warp
// waits for memory once. The warp then takes a quad in each lane, so that its stores, which are
// most of the traffic, fill whole lines.

namespace quantscope::cuda {
namespace {

constexpr int kThreads = 256;
constexpr std::uint32_t kEachByte = 0x01010101U;

struct alignas(16) Stretch {
  float scale;
  float offset;
  std::uint32_t firstWeight;
  std::uint32_t size;
};

/// The word to spare keeps the lanes in different banks.
using Stored = std::uint32_t[kUnit / 4 + 1];

/// Bytes at any alignment. It reads only the aligned words that hold some of them.
template <std::uint32_t kWords>
__device__ __forceinline__ void loadWords(const std::byte* from, std::uint32_t bytes,
                                          std::uint32_t* out) {
  const auto skew = static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(from) % 4);
  const auto* aligned = reinterpret_cast<const std::uint32_t*>(from - skew);
  std::uint32_t words[kWords + 1];
#pragma unroll
  for (std::uint32_t i = 0; i <= kWords; ++i) {
    words[i] = 4 * i < skew + bytes ? __ldg(aligned + i) : 0;
  }
#pragma unroll
  for (std::uint32_t i = 0; i < kWords; ++i) {
    out[i] = __funnelshift_r(words[i], words[i + 1], 8 * skew);
  }
}

/// Moves the four lowest bits to the lowest bit of each byte.
__device__ __forceinline__ std::uint32_t spreadBits(std::uint32_t bits) {
  return (bits & 0xFU) * 0x00204081U & kEachByte;
}

/// A reader fetches a block's stretch `index`, and gives the codes of its quads `apart()` bits
/// apart.
template <std::uint32_t kMostBits>
struct BlockReader {
  const SchemeConstants& constants;

  __device__ static std::uint32_t apart() { return 8; }
  __device__ static std::uint32_t stretchSize(const Grid& grid) {
    return grid.blockSize > kUnit / 2 ? kUnit : kUnit / 2;
  }

  __device__ Stretch fetch(const Grid& grid, const Cell& cell, std::uint32_t index,
                           Stored& stored) const {
    if (index * kUnit >= cell.size) return {};
    const Codec& codec = constants.codec;
    const std::uint32_t size = min(kUnit, cell.size - index * kUnit);
    const std::uint32_t codes = codec.packing == Packing::BitPlanes ? kUnit : size;
    const std::byte* from = grid.codes.at(cell.row, cell.blockInRow) + index * 4 * codec.bits;
    std::uint32_t words[kMostBits];
    loadWords<kMostBits>(from, (codes * codec.bits + 7) / 8, words);
    const Step step = storedStep(codec, grid, cell, constants.nestedMap);
#pragma unroll
    for (std::uint32_t i = 0; i < kMostBits; ++i) stored[i] = words[i];
    return {step.scale, step.offset, cell.firstWeight + index * kUnit, size};
  }
};

struct StreamReader : BlockReader<8> {
  __device__ std::uint32_t apart() const { return constants.codec.bits; }

  __device__ std::uint32_t codes(const Stored& stored, std::uint32_t quad) const {
    const std::uint32_t bit = quad * kQuad * apart();
    const std::uint32_t word = __funnelshift_r(stored[bit / 32], stored[bit / 32 + 1], bit);
    return constants.codec.packing == Packing::HighNibbleFirst ? swapNibbles(word) : word;
  }
};

struct PlaneReader : BlockReader<5> {
  /// The caller masks out the planes that the scheme lacks.
  __device__ static std::uint32_t codes(const Stored& stored, std::uint32_t quad) {
    std::uint32_t codes = 0;
#pragma unroll
    for (int plane = 0; plane < 5; ++plane) {
      codes += spreadBits(stored[plane] >> (quad * kQuad)) << plane;
    }
    return codes;
  }
};

struct NibbleReader : BlockReader<5> {
  __device__ std::uint32_t codes(const Stored& stored, std::uint32_t quad) const {
    const bool fifths = constants.codec.bits == 5;
    const std::uint32_t low = stored[(fifths ? 1 : 0) + quad % 4] >> (quad / 4 * 4);
    return (low & 0x0F * kEachByte) | (fifths ? spreadBits(stored[0] >> (quad * kQuad)) << 4 : 0);
  }
};

struct RecordReader : BlockReader<8> {
  __device__ Stretch fetch(const Grid& grid, const Cell& cell, std::uint32_t index,
                           Stored& stored) const {
    const std::uint32_t size = min(kUnit, cell.size);
    const std::byte* bytes = grid.codes.at(cell.row, cell.blockInRow);
    for (std::uint32_t quad = 0; quad < size / kQuad; ++quad) {
      std::uint32_t codes = 0;
#pragma unroll
      for (std::uint32_t i = 0; i < kQuad; ++i) {
        codes |= recordCodeAt(constants.codec.packing, bytes, index * kUnit + quad * kQuad + i)
                 << (8 * i);
      }
      stored[quad] = codes;
    }
    const Step step = recordStep(constants.codec, grid, cell);
    return {step.scale, step.offset, cell.firstWeight + index * kUnit, size};
  }

  __device__ static std::uint32_t codes(const Stored& stored, std::uint32_t quad) {
    return stored[quad];
  }
};

/// A stretch is a run.
class SuperReader {
 public:
  __device__ explicit SuperReader(const SchemeConstants& constants)
      : format_(staged(constants.super)) {}

  __device__ static std::uint32_t apart() { return 8; }
  __device__ static std::uint32_t stretchSize(const Grid& /*grid*/) { return kRunLength; }

  __device__ Stretch fetch(const Grid& grid, const Cell& cell, std::uint32_t index,
                           Stored& stored) const {
    constexpr std::uint32_t kWords = kRunLength / 4;
    const std::byte* record = grid.codes.at(cell.row, cell.blockInRow);
    std::uint32_t codes[kWords] = {};
#pragma unroll
    for (const BitField& bitField : format_.runs[index]) {
      std::uint32_t words[kWords];
      loadWords<kWords>(record + bitField.bit / 8, bitField.width == 0 ? 0 : kRunLength, words);
#pragma unroll
      for (std::uint32_t i = 0; i < kWords; ++i) {
        codes[i] |= (words[i] >> (bitField.bit % 8) & bitField.mask() * kEachByte)
                    << bitField.shift;
      }
    }
    const Step step =
        storedStep(format_, record, format_.groupSize == kRunLength ? index : index / 2);
#pragma unroll
    for (std::uint32_t i = 0; i < kWords; ++i) stored[i] = codes[i];
    return {step.scale, step.offset, cell.firstWeight + index * kRunLength, kRunLength};
  }

  __device__ static std::uint32_t codes(const Stored& stored, std::uint32_t quad) {
    return stored[quad];
  }

 private:
  /// Constant memory would serve the lanes' different entries one after another.
  __device__ static const SuperFormat& staged(const SuperFormat& format) {
    __shared__ std::uint32_t words[sizeof format / 4];
    static_assert(sizeof format / 4 <= kThreads);
    if (threadIdx.x < sizeof format / 4)
      words[threadIdx.x] = reinterpret_cast<const std::uint32_t*>(&format)[threadIdx.x];
    return *reinterpret_cast<const SuperFormat*>(words);
  }

  const SuperFormat& format_;
};

__device__ float levelOf(const Codec& codec, const DeviceJob& job, std::uint32_t code) {
  if (codec.coding != Coding::Codebook) return storedLevel(codec, code);
  return job.grid.levels != nullptr ? floatOf(loadNumber(job.grid.levels + 4 * code, 4))
                                    : job.book.levels[code];
}

__device__ __forceinline__ void storeQuad(std::uint16_t* out, const float (&values)[kQuad],
                                          int count) {
  if (count >= static_cast<int>(kQuad) && isAligned(out, 8)) {
    __stwb(reinterpret_cast<ushort4*>(out),
           {halfOf(values[0]), halfOf(values[1]), halfOf(values[2]), halfOf(values[3])});
    return;
  }
#pragma unroll
  for (int i = 0; i < static_cast<int>(kQuad); ++i) {
    if (i < count) out[i] = halfOf(values[i]);
  }
}

using cuda::storeQuad;

template <typename Reader, typename Value>
__global__ __launch_bounds__(kThreads,
                             4) void decode(const __grid_constant__ SchemeConstants constants,
                                            const __grid_constant__ Launch launch) {
  __shared__ float levels[kThreads];
  __shared__ Stretch stretches[kThreads];
  __shared__ Stored stored[kThreads];
  const Slice slice = launch.slice(blockIdx.x);
  const DeviceJob& job = stageJob(launch.job(slice.job));
  if (threadIdx.x < 1U << constants.codec.bits) {
    levels[threadIdx.x] = levelOf(constants.codec, launch.job(slice.job), threadIdx.x);
  }
  const Reader reader{constants};
  __syncthreads();

  const std::uint32_t size = Reader::stretchSize(job.grid);
  const std::uint32_t perBlock = (job.grid.blockSize + size - 1) / size;
  const std::uint32_t count = (slice.end - slice.begin) * perBlock;
  const std::uint32_t lane = threadIdx.x % kWarp;
  const std::uint32_t quads = size / kQuad;
  const std::uint32_t quad = lane % quads;
  const std::uint32_t warpEnd = threadIdx.x - lane + kWarp;
  const std::uint32_t firstOwner = threadIdx.x - lane + lane / quads;
  const std::uint32_t ownersAtOnce = kWarp / quads;
  Value* const out = static_cast<Value*>(job.weights) + quad * kQuad;

  for (std::uint32_t own = threadIdx.x; own - lane < count; own += kThreads) {
    stretches[threadIdx.x] =
        own < count ? reader.fetch(job.grid, job.grid.cell(slice.begin + own / perBlock),
                                   own % perBlock, stored[threadIdx.x])
                    : Stretch{};
    __syncwarp();
#pragma unroll 4
    for (std::uint32_t owner = firstOwner; owner < warpEnd; owner += ownersAtOnce) {
      const Stretch stretch = stretches[owner];
      const std::uint32_t codes = reader.codes(stored[owner], quad);
      float values[kQuad];
#pragma unroll
      for (std::uint32_t i = 0; i < kQuad; ++i) {
        const std::uint32_t code =
            codes >> (i * reader.apart()) & ((1U << constants.codec.bits) - 1);
        values[i] = Step{stretch.scale, stretch.offset}.decode(levels[code]);
      }
      storeQuad(out + stretch.firstWeight, values, static_cast<int>(stretch.size - quad * kQuad));
    }
    __syncwarp();
  }
}

template <typename Value>
void launchAs(const SchemeConstants& constants, const Launch& launch, cudaStream_t stream) {
  const Codec& codec = constants.codec;
  auto* kernel = decode<StreamReader, Value>;
  if (codec.packing == Packing::BitPlanes) kernel = decode<PlaneReader, Value>;
  if (codec.packing == Packing::SplitNibbles) kernel = decode<NibbleReader, Value>;
  if (codec.packing == Packing::Runs) kernel = decode<SuperReader, Value>;
  if (isPlainRecord(codec.packing)) kernel = decode<RecordReader, Value>;
  kernel<<<launch.sliceCount, kThreads, 0, stream>>>(constants, launch);
}

}  // namespace

void launchDecode(const SchemeConstants& constants, const Launch& launch, cudaStream_t stream) {
  launchAs<float>(constants, launch, stream);
}

void launchDecodeToHalves(const SchemeConstants& constants, const Launch& launch,
                          cudaStream_t stream) {
  launchAs<std::uint16_t>(constants, launch, stream);
}

}  // namespace quantscope::cuda
