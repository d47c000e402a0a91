#pragma once

#include "kernels/cuda/unit_io.cuh"

// The codings of kernels/codec/codec.h, for a group of weights at a time.

namespace quantscope::cuda {

/// Step::normalize for a block whose magnitudes are far from both ends of the floats' range.
/// There, one correction of the product with the reciprocal gives the correctly rounded quotient.
__device__ __forceinline__ void normalizeGroup(const Step& step, bool divides, bool shifts,
                                               const float* weights, float (&out)[kGroup]) {
  if (divides) {
#pragma unroll
    for (std::uint32_t i = 0; i < kGroup; ++i) {
      const float estimate = weights[i] * step.reciprocal;
      out[i] = fmaf(fmaf(-estimate, step.divisor, weights[i]), step.reciprocal, estimate);
    }
  } else {
#pragma unroll
    for (std::uint32_t i = 0; i < kGroup; ++i) {
      out[i] = (shifts ? weights[i] - step.origin : weights[i]) * step.reciprocal;
    }
  }
}

/// A coder turns normalised weights into marks, from which code and level are both cheap to get.
struct AffineCoder {
  static constexpr bool kMayShift = true;
  static constexpr bool kMayUsePlanes = false;

  __device__ AffineCoder(const Codec& codec, const Codebook& /*book*/)
      : low(codec.low), high(codec.high), rounder(kRounder + static_cast<float>(codec.bias)) {}

  // The bias is even, so adding it early moves no tie.
  __device__ void mark(const float (&normalized)[kGroup], std::uint32_t (&marks)[kGroup]) const {
#pragma unroll
    for (std::uint32_t i = 0; i < kGroup; ++i) {
      marks[i] = bitsOf(clampTo(normalized[i], low, high) + rounder);
    }
  }
  /// A mark is its code plus this.
  __device__ static std::uint32_t excess() { return bitsOf(kRounder); }
  __device__ float level(std::uint32_t mark) const { return floatOf(mark) - rounder; }

  float low;
  float high;
  float rounder;
};

/// A binary search. The table has one entry for each bank of shared memory, so lanes never
/// conflict.
struct CodebookCoder {
  static constexpr bool kMayShift = false;
  static constexpr bool kMayUsePlanes = true;

  __device__ CodebookCoder(const Codec& codec, const Codebook& table)
      : book(table), bits(codec.bits), quarter(1U << (bits - 2)) {
    for (int i = 0; i < 3; ++i) quartiles[i] = book.thresholds[(i + 1) * quarter - 1];
  }

  __device__ void mark(const float (&normalized)[kGroup], std::uint32_t (&marks)[kGroup]) const {
    // The first two rounds come from registers. Ranks are counted in bytes until the end.
#pragma unroll
    for (std::uint32_t i = 0; i < kGroup; ++i) {
      const bool upper = normalized[i] > quartiles[1];
      marks[i] = upper ? 8 * quarter : 0;
      if (normalized[i] > (upper ? quartiles[2] : quartiles[0])) marks[i] += 4 * quarter;
    }
    if (bits >= 5) narrow<4>(normalized, marks);
    if (bits >= 4) narrow<2>(normalized, marks);
    if (bits >= 3) narrow<1>(normalized, marks);
#pragma unroll
    for (std::uint32_t& mark : marks) {
      __builtin_assume(mark % 4 == 0);
      mark /= 4;
    }
  }
  __device__ static std::uint32_t excess() { return 0; }
  __device__ float level(std::uint32_t mark) const { return book.levels[mark]; }

  template <std::uint32_t kHalf>
  __device__ void narrow(const float (&normalized)[kGroup], std::uint32_t (&marks)[kGroup]) const {
    const auto* thresholds = reinterpret_cast<const char*>(book.thresholds + kHalf - 1);
#pragma unroll
    for (std::uint32_t i = 0; i < kGroup; ++i) {
      if (normalized[i] > *reinterpret_cast<const float*>(thresholds + marks[i]))
        marks[i] += 4 * kHalf;
    }
  }

  const Codebook& book;
  int bits;
  std::uint32_t quarter;
  float quartiles[3];
};

}  // namespace quantscope::cuda
