#pragma once

#include <type_traits>

#include "kernels/cuda/unit_io.cuh"

// The codings of kernels/codec/codec.h, for a group of weights at a time.

namespace quantscope::cuda {

/// Step::normalize for a block whose magnitudes are far from both ends of the floats' range.
/// There, one correction of the product with the reciprocal gives the correctly rounded quotient.
template <typename Coder>
__device__ __forceinline__ void normalizeGroup(const Codec& codec, const Step& step,
                                               const float* weights, float (&out)[kGroup]) {
  if (codec.divides) {
#pragma unroll
    for (std::uint32_t i = 0; i < kGroup; ++i) {
      const float estimate = weights[i] * step.reciprocal;
      out[i] = fmaf(fmaf(-estimate, step.divisor, weights[i]), step.reciprocal, estimate);
      if (Coder::kHasNegativeZero) out[i] = copysignf(out[i], estimate);
    }
    return;
  }
#pragma unroll
  for (std::uint32_t i = 0; i < kGroup; ++i) {
    out[i] = (Coder::kMayShift ? weights[i] - step.origin : weights[i]) * step.reciprocal;
  }
  if (!Coder::kMayShift || codec.ties == Ties::ToEven) return;
  // ggml's own rounding leaves whole numbers, which the coder then keeps.
  const auto bias = static_cast<float>(codec.bias);
  if (codec.ties == Ties::Up) {
#pragma unroll
    for (float& value : out) value = __fadd_rd(value + (bias + 0.5F), kRounder) - (kRounder + bias);
  } else {
#pragma unroll
    for (float& value : out) value = truncf(value + copysignf(kAlmostHalf, value));
  }
}

/// A coder turns normalised weights into marks, from which rank and level are both cheap to get:
/// a mark is `(rank << kMarkShift) + excess()`. The flags let kernels leave out what it never
/// needs.
struct CoderBase {
  static constexpr bool kMayShift = false;
  static constexpr bool kMayUsePlanes = false;
  static constexpr bool kMayTile = false;
  static constexpr bool kHasNegativeZero = false;
  static constexpr int kMarkShift = 0;

  __device__ static void prepare(const Codec& /*codec*/, const Codebook& /*book*/) {}
  __device__ static std::uint32_t excess() { return 0; }

  /// Turns the marks of ranks into those of stored codes.
  __device__ void permute(std::uint32_t (& /*marks*/)[kGroup]) const {}
};

struct AffineCoder : CoderBase {
  static constexpr bool kMayShift = true;

  __device__ explicit AffineCoder(const Codec& codec)
      : low(codec.low), high(codec.high), rounder(kRounder + static_cast<float>(codec.bias)) {}

  // The bias is even, so adding it early moves no tie.
  __device__ void mark(const float (&normalized)[kGroup], std::uint32_t (&marks)[kGroup]) const {
#pragma unroll
    for (std::uint32_t i = 0; i < kGroup; ++i) {
      marks[i] = bitsOf(clampTo(normalized[i], low, high) + rounder);
    }
  }
  __device__ static std::uint32_t excess() { return bitsOf(kRounder); }
  __device__ float level(std::uint32_t mark, float /*normalized*/) const {
    return floatOf(mark) - rounder;
  }

  float low;
  float high;
  float rounder;
};

struct SmallFloatCoder : CoderBase {
  static constexpr bool kMayTile = true;
  static constexpr bool kHasNegativeZero = true;

  __device__ explicit SmallFloatCoder(const Codec& codec) : type(codec.smallFloat) {}

  __device__ void mark(const float (&normalized)[kGroup], std::uint32_t (&marks)[kGroup]) const {
#pragma unroll
    for (std::uint32_t i = 0; i < kGroup; ++i) marks[i] = smallFloatCode(type, normalized[i]).rank;
  }
  __device__ float level(std::uint32_t /*mark*/, float normalized) const {
    return smallFloatCode(type, normalized).level;
  }

  SmallFloat type;
};

/// Looks up where in the codebook to start, by which of 32 equal cells a value lies in, and then
/// compares with the few thresholds of that cell: one for most codebooks. Each table has one entry
/// for each bank of shared memory, so lanes never conflict. A mark is the address of a threshold.
class CodebookCoder : public CoderBase {
 public:
  static constexpr bool kMayUsePlanes = true;
  static constexpr int kMarkShift = 2;

  /// Synchronise before use.
  __device__ static void prepare(const Codec& codec, const Codebook& book) {
    if (threadIdx.x >= kWarp) return;
    Table& own = table();
    const float threshold = book.thresholds[threadIdx.x];
    const float perUnit = 0.5F / greater(-codec.low, codec.high);
    const std::uint32_t cell = isFinite(threshold) ? cellOf(threshold, perUnit) % kWarp : kWarp;
    std::uint32_t before = 0;
    std::uint32_t crowd = 0;
    for (std::uint32_t each = 0; each < kWarp; ++each) {
      const std::uint32_t here = __popc(__ballot_sync(0xFFFFFFFFU, cell == each));
      if (each < threadIdx.x) before += here;
      crowd = max(crowd, here);
    }
    own.thresholds[threadIdx.x] = threshold;
    own.thresholds[kWarp + threadIdx.x] = INFINITY;
    own.levels[threadIdx.x] = book.levels[threadIdx.x];
    own.codes[threadIdx.x] = excess() + 4 * book.codes[threadIdx.x];
    own.starts[threadIdx.x] = excess() + 4 * before;
    if (threadIdx.x == 0) own.shape = {perUnit, 1U << (31 - __clz(crowd | 1))};
  }

  __device__ explicit CodebookCoder(const Codec& codec)
      : shape_(table().shape), permutes_(codec.permutes) {}

  __device__ void mark(const float (&normalized)[kGroup], std::uint32_t (&marks)[kGroup]) const {
    const std::uint32_t starts = excess() + offsetof(Table, starts) - 4 * bitsOf(kRounder);
#pragma unroll
    for (std::uint32_t i = 0; i < kGroup; ++i) {
      marks[i] = sharedWord(4 * cellOf(normalized[i], shape_.perUnit) + starts);
    }
#pragma unroll 1
    for (std::uint32_t half = shape_.firstHalf; half > 1; half /= 2)
      narrow(half, normalized, marks);
    narrow(1, normalized, marks);
  }

  __device__ void permute(std::uint32_t (&marks)[kGroup]) const {
    if (!permutes_) return;
#pragma unroll
    for (std::uint32_t& mark : marks) mark = sharedWord(mark + offsetof(Table, codes));
  }

  __device__ static std::uint32_t excess() { return sharedAddress(table().thresholds); }
  __device__ float level(std::uint32_t mark, float /*normalized*/) const {
    return floatOf(sharedWord(mark + offsetof(Table, levels)));
  }

 private:
  struct alignas(8) Shape {
    float perUnit;
    std::uint32_t firstHalf;  ///< Of the binary search within the most crowded cell.
  };
  struct Table {
    float thresholds[2 * kWarp];
    float levels[kWarp];
    std::uint32_t starts[kWarp];
    std::uint32_t codes[kWarp];
    Shape shape;
  };

  __device__ static Table& table() {
    __shared__ Table table;
    return table;
  }

  /// In the low bits of kRounder. It never falls as the value rises, which is all that is needed.
  __device__ static std::uint32_t cellOf(float value, float perUnit) {
    return bitsOf(fmaf(__saturatef(fmaf(value, perUnit, 0.5F)), kWarp - 1, kRounder));
  }

  __device__ static void narrow(std::uint32_t half, const float (&normalized)[kGroup],
                                std::uint32_t (&marks)[kGroup]) {
#pragma unroll
    for (std::uint32_t i = 0; i < kGroup; ++i) {
      if (normalized[i] > floatOf(sharedWord(marks[i] + 4 * (half - 1)))) marks[i] += 4 * half;
    }
  }

  Shape shape_;
  bool permutes_;
};

template <Coding kCoding>
using CoderOf = std::conditional_t<
    kCoding == Coding::Affine, AffineCoder,
    std::conditional_t<kCoding == Coding::Codebook, CodebookCoder, SmallFloatCoder>>;

}  // namespace quantscope::cuda
