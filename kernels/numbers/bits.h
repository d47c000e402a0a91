#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>

// Marks what both the host and the GPU run.
#ifdef __CUDACC__
#include <cuda_fp16.h>
#define QS_INLINE __host__ __device__ __forceinline__
#else
#define QS_INLINE inline __attribute__((always_inline))
#endif

namespace quantscope {

constexpr std::uint32_t kSignBit = 0x80000000U;

/// Adding this to a float below 2^22 rounds it to the nearest even integer, which then stands in
/// the sum's low bits.
constexpr float kRounder = 0x1.8p23F;

QS_INLINE std::uint32_t bitsOf(float value) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

QS_INLINE float floatOf(std::uint32_t bits) {
  float value = 0;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

// On the host fminf and fmaxf are calls, for the sake of NaN, which these never see.
QS_INLINE float lesser(float a, float b) {
#ifdef __CUDA_ARCH__
  return fminf(a, b);
#else
  return a < b ? a : b;
#endif
}

QS_INLINE float greater(float a, float b) {
#ifdef __CUDA_ARCH__
  return fmaxf(a, b);
#else
  return a > b ? a : b;
#endif
}

QS_INLINE float clampTo(float value, float low, float high) {
  return lesser(greater(value, low), high);
}

QS_INLINE int clampTo(int value, int low, int high) {
  return value < low ? low : (value > high ? high : value);
}

QS_INLINE bool isFinite(float value) { return fabsf(value) <= FLT_MAX; }

QS_INLINE float roundToEven(float value) { return (value + kRounder) - kRounder; }

constexpr int kHalfRebias = (127 - 15) << 23;  ///< From an f16's exponent to an f32's.

QS_INLINE float halfToFloat(std::uint32_t half) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(static_cast<unsigned short>(half)));
#else
  const std::uint32_t sign = (half & 0x8000U) << 16;
  const std::uint32_t magnitude = half & 0x7FFFU;
  if (magnitude < 0x400U) return floatOf(sign | bitsOf(static_cast<float>(magnitude) * 0x1p-24F));
  const std::uint32_t rebias = magnitude >= 0x7C00U ? 2U * kHalfRebias : kHalfRebias;
  return floatOf(sign | ((magnitude << 13) + rebias));
#endif
}

/// Rounds to nearest even. The value must lie within ±65504.
QS_INLINE std::uint32_t floatToHalf(float value) {
#ifdef __CUDA_ARCH__
  return __half_as_ushort(__float2half_rn(value));
#else
  const std::uint32_t sign = (bitsOf(value) >> 16) & 0x8000U;
  const std::uint32_t magnitude = bitsOf(value) & ~kSignBit;
  if (magnitude < 113U << 23) return sign | (bitsOf(floatOf(magnitude) + 0.5F) - bitsOf(0.5F));
  return sign | ((magnitude - kHalfRebias + 0xFFFU + ((magnitude >> 13) & 1U)) >> 13);
#endif
}

QS_INLINE float bfloatToFloat(std::uint32_t bfloat) { return floatOf(bfloat << 16); }

/// Rounds to nearest even. The value must lie within the type's range.
QS_INLINE std::uint32_t floatToBfloat(float value) {
  const std::uint32_t bits = bitsOf(value);
  return (bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16;
}

constexpr float kLargestHalf = 65504.0F;
constexpr float kLargestBfloat = 0x1.FEp127F;

// From these on, a magnitude would round to infinity.
constexpr float kHalfOverflow = 65520.0F;
constexpr float kBfloatOverflow = 0x1.FFp127F;

}  // namespace quantscope
