#pragma once

#include "kernels/cuda/thread_block.cuh"
#include "kernels/cuda/unit_io.cuh"

// The codings of kernels/codec/codec.h, for a group of weights at a time.

namespace quantscope::cuda {

/// The correctly rounded quotient of numbers that are far from both ends of the floats' range, by
/// one correction of the product with the reciprocal: q − (q · d − w) / d (Markstein, 1990). In
/// this form a zero keeps its sign under a positive divisor.
__device__ __forceinline__ float quotient(float dividend, float divisor, float reciprocal) {
  const float estimate = dividend * reciprocal;
  return fmaf(-fmaf(estimate, divisor, -dividend), reciprocal, estimate);
}

/// Step::normalize for a block of such magnitudes.
template <typename Coder>
__device__ __forceinline__ void normalizeGroup(const Codec& codec, const Step& step,
                                               const float* weights, float (&out)[kGroup]) {
  if (codec.divides) {
#pragma unroll
    for (std::uint32_t i = 0; i < kGroup; ++i) {
      out[i] = quotient(weights[i], step.divisor, step.reciprocal);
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
  static constexpr int kMarkShift = 0;
  /// The largest normalised magnitude that it may be given.
  static constexpr float kReach = INFINITY;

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
  template <std::uint32_t kCount>
  __device__ void mark(const float (&normalized)[kCount], std::uint32_t (&marks)[kCount]) const {
#pragma unroll
    for (std::uint32_t i = 0; i < kCount; ++i) {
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

  __device__ explicit SmallFloatCoder(const Codec& codec)
      : type(codec.smallFloat),
        toRounder(floatOf((150U - type.mantissaBits) << 23)),
        toCode(floatOf((128U << 23) - type.smallestNormal)) {}

  template <std::uint32_t kCount>
  __device__ void mark(const float (&normalized)[kCount], std::uint32_t (&marks)[kCount]) const {
#pragma unroll
    for (std::uint32_t i = 0; i < kCount; ++i) {
      // With the smallest normal level on that of f32, the upper bits of a magnitude are its code.
      const std::uint32_t code =
          bitsOf(rounded(normalized[i]) * toCode) >> (23 - type.mantissaBits);
      marks[i] = code + (bitsOf(normalized[i]) >> 31) * (1U << (type.bits - 1));
    }
  }
  __device__ float level(std::uint32_t /*mark*/, float normalized) const {
    return copysignf(rounded(normalized), normalized);
  }

  /// The value of SmallFloat::round. The products are exact, so fusing them changes nothing.
  __device__ float rounded(float normalized) const {
    const float magnitude = lesser(fabsf(normalized), type.largest);
    const float octave =
        floatOf(bitsOf(greater(magnitude, floatOf(type.smallestNormal))) & 0x7F800000U);
    return fmaf(octave, -toRounder, fmaf(octave, toRounder, magnitude));
  }

  SmallFloat type;
  float toRounder;
  float toCode;
};

/// A table's entry by its offset in bytes.
template <typename Entry>
__device__ __forceinline__ Entry entryAt(const Entry* entries, std::uint32_t offset) {
  return *reinterpret_cast<const Entry*>(reinterpret_cast<const char*>(entries) + offset);
}

/// Looks up where in the codebook to start, by which of 128 equal cells a value lies in, and then
/// compares with the few thresholds of that cell: one for most codebooks. Each table has one word
/// for each bank of shared memory, so lanes never conflict. A mark is the offset of a threshold.
/// `kWithinOne` saves an instruction where no value lies beyond ±1. Any that did would be read from
/// outside the table.
template <bool kWithinOne>
class LookupCoder : public CoderBase {
 public:
  static constexpr bool kMayUsePlanes = true;
  static constexpr int kMarkShift = 2;
  static constexpr float kReach = kWithinOne ? 1 : INFINITY;

  /// Synchronise before use.
  __device__ static void prepare(const Codec& codec, const Codebook& book) {
    if (threadIdx.x >= kWarp) return;
    Table& own = table();
    const float threshold = book.thresholds[threadIdx.x];
    const float perUnit = 0.5F / greater(-codec.low, codec.high);
    const float reachable = kWithinOne ? clampTo(threshold, -1.0F, 1.0F) : threshold;
    const std::uint32_t cell = isFinite(threshold) ? cellOf(reachable, perUnit, 0) : kCells;
    const auto alike = static_cast<std::uint32_t>(__popc(__match_any_sync(kAllLanes, cell)));
    const std::uint32_t crowd = largestInWarp(cell == kCells ? 0 : alike);
    // Cells ascend with the lanes, and the last lane has none.
    std::uint32_t before[4] = {};
#pragma unroll
    for (std::uint32_t half = kWarp / 2; half > 0; half /= 2) {
#pragma unroll
      for (std::uint32_t i = 0; i < 4; ++i) {
        if (__shfl_sync(kAllLanes, cell, before[i] + half - 1) < 4 * threadIdx.x + i)
          before[i] += half;
      }
    }
    own.thresholds[threadIdx.x] = threshold;
    own.thresholds[kWarp + threadIdx.x] = INFINITY;
    own.levels[threadIdx.x] = book.levels[threadIdx.x];
    own.codes[threadIdx.x] = 4 * book.codes[threadIdx.x];
    own.starts[threadIdx.x] = 4 * (before[0] | before[1] << 8 | before[2] << 16 | before[3] << 24);
    if (threadIdx.x == 0) own.shape = {perUnit, 1U << (31 - __clz(crowd | 1))};
  }

  __device__ explicit LookupCoder(const Codec& codec)
      : shape_(table().shape), permutes_(codec.permutes) {}

  template <std::uint32_t kCount>
  __device__ void mark(const float (&normalized)[kCount], std::uint32_t (&marks)[kCount]) const {
    const std::uint32_t starts = sharedAddress(table().starts);
#pragma unroll
    for (std::uint32_t i = 0; i < kCount; ++i)
      marks[i] = sharedByte(cellOf(normalized[i], shape_.perUnit, starts));
#pragma unroll 1
    for (std::uint32_t half = shape_.firstHalf; half > 1; half /= 2)
      narrow(half, normalized, marks);
    narrow(1, normalized, marks);
  }

  __device__ void permute(std::uint32_t (&marks)[kGroup]) const {
    if (!permutes_) return;
#pragma unroll
    for (std::uint32_t& mark : marks) mark = entryAt(table().codes, mark);
  }

  __device__ float level(std::uint32_t mark, float /*normalized*/) const {
    return entryAt(table().levels, mark);
  }

 private:
  static constexpr std::uint32_t kCells = 4 * kWarp;

  struct alignas(8) Shape {
    float perUnit;
    std::uint32_t firstHalf;  ///< Of the binary search within the most crowded cell.
  };
  struct Table {
    float thresholds[2 * kWarp];
    float levels[kWarp];
    std::uint32_t starts[kWarp];  ///< A mark in each byte.
    std::uint32_t codes[kWarp];
    Shape shape;
  };

  __device__ static Table& table() {
    __shared__ Table table;
    return table;
  }

  /// `first` plus the cell, which never falls as the value rises. Subnormal floats count as
  /// integers do, so one instruction scales, rounds and adds. Tables start at even addresses, where
  /// ties go as they do at zero.
  __device__ static std::uint32_t cellOf(float value, float perUnit, std::uint32_t first) {
    constexpr std::uint32_t kMiddle = kCells / 2 - 1;
    if (kWithinOne) return bitsOf(fmaf(value, floatOf(kMiddle), floatOf(first + kMiddle)));
    return bitsOf(
        fmaf(__saturatef(fmaf(value, perUnit, 0.5F)), floatOf(kCells - 1), floatOf(first)));
  }

  /// From `>` the compiler would make a comparison, a sum and a choice.
  __device__ static float oneIfAbove(float value, float threshold) {
    float flag = 0;
    asm("set.gt.f32.f32 %0, %1, %2;" : "=f"(flag) : "f"(value), "f"(threshold));
    return flag;
  }

  template <std::uint32_t kCount>
  __device__ static void narrow(std::uint32_t half, const float (&normalized)[kCount],
                                std::uint32_t (&marks)[kCount]) {
#pragma unroll
    for (std::uint32_t i = 0; i < kCount; ++i) {
      const float beyond =
          oneIfAbove(normalized[i], entryAt(table().thresholds + (half - 1), marks[i]));
      marks[i] = bitsOf(fmaf(beyond, floatOf(4 * half), floatOf(marks[i])));
    }
  }

  Shape shape_;
  bool permutes_;
};

using CodebookCoder = LookupCoder<false>;

}  // namespace quantscope::cuda
