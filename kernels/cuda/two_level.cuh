#pragma once

#include "kernels/cuda/scalers.cuh"

// NVFP4's scales and codes for the aligned kernel, both from tables.

namespace quantscope::cuda {

/// SmallFloatCoder for E2M1, whose ties all lie at multiples of a quarter. In quarters, a value's
/// floor plus its ceiling tells on which multiple or between which two it lies, and so its code.
class E2M1Coder : public CoderBase {
 public:
  static constexpr int kMarkShift = 2;
  static constexpr float kReach = 15;

  /// Synchronise before use.
  __device__ static void prepare(const Codec& codec, const Codebook& /*book*/) {
    if (threadIdx.x >= 2 * kZero) return;
    const float value = threadIdx.x < kZero ? -static_cast<float>(kZero - 1 - threadIdx.x) / 8
                                            : static_cast<float>(threadIdx.x - kZero) / 8;
    const std::uint32_t code = smallFloatCode(codec.smallFloat, value).rank;
    table().marks[threadIdx.x] = static_cast<std::uint8_t>(code << kMarkShift);
    if (threadIdx.x < kCodes) table().levels[threadIdx.x] = codec.smallFloat.valueOf(threadIdx.x);
  }

  __device__ explicit E2M1Coder(const Codec& /*codec*/) {}

  /// Subnormal floats count as integers do, so the sums are addresses.
  __device__ void mark(const float (&normalized)[kGroup], std::uint32_t (&marks)[kGroup]) const {
    const float zero = floatOf(sharedAddress(table().marks + kZero));
#pragma unroll
    for (std::uint32_t i = 0; i < kGroup; ++i) {
      const float floor = __fmaf_rd(normalized[i], floatOf(4), zero);
      const float both = __fmaf_ru(normalized[i], floatOf(4), floor);
      marks[i] = sharedByte(bitsOf(both) + (__float_as_int(normalized[i]) >> 31));
    }
  }

  __device__ float level(std::uint32_t mark, float /*normalized*/) const {
    return entryAt(table().levels, mark);
  }

 private:
  static constexpr std::uint32_t kCodes = 16;
  static constexpr std::uint32_t kZero = 128;  ///< The entry of +0. That of −0 comes before it.

  /// The marks within ±8, where nearly all values lie, have a bank for each word.
  struct Table {
    std::uint8_t marks[2 * kZero];
    float levels[kCodes];
  };

  __device__ static Table& table() {
    __shared__ Table table;
    return table;
  }
};

/// Blocks of 16 are too short to pay for the rule's three divisions. But a tensor has only 127
/// scales, so those and their reciprocals are worked out once.
class TwoLevelScaler {
 public:
  __device__ TwoLevelScaler(const Codec& codec, const DeviceJob& job, const UnitRange& /*range*/,
                            const float* /*nestedMap*/)
      : frame_{job.factor} {
    if (threadIdx.x >= kCount) return;
    const float scale = scaleIn(codec, frame_, threadIdx.x);
    table()[threadIdx.x] = {scale, 1 / scale};
  }

  __device__ void beginRound(std::uint32_t /*round*/) {}

  __device__ Scaling scalingOf(const Codec& codec, const UnitPosition& /*position*/,
                               const Extrema& extrema, const float (& /*weights*/)[kUnit]) {
    constexpr SmallFloat kType = smallFloatOf(8, 3);
    const float magnitude = extrema.magnitude();
    const float wanted = frame_.factor * quotient(magnitude, codec.high, 1 / codec.high);
    float rounded = 0;
    const std::uint32_t bits = kType.round(wanted, rounded);
    if (bits == 0 || wanted > kType.largest || !squaresSafely(magnitude)) {
      return scalingByRule(codec, frame_, extrema);
    }
    const auto [scale, reciprocal] = table()[bits];
    return {.scaleBits = bits,
            .step = {.scale = scale, .divisor = scale, .reciprocal = reciprocal, .divides = true}};
  }

 private:
  static constexpr std::uint32_t kCount = 127;

  __device__ static float2* table() {
    __shared__ float2 entries[kCount];
    return entries;
  }

  ScaleFrame frame_;
};

}  // namespace quantscope::cuda
