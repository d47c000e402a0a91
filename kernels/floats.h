#pragma once

#include <cstdint>
#include <span>

#include "kernels/numbers/scale_types.h"

namespace quantscope {

/// The types in which the back ends take weights.
enum class FloatType { F32, F16, BF16 };

constexpr int bytesOf(FloatType type) { return type == FloatType::F32 ? 4 : 2; }

constexpr FloatType floatTypeOf(ScaleType type) {
  if (type == ScaleType::F32) return FloatType::F32;
  return type == ScaleType::F16 ? FloatType::F16 : FloatType::BF16;
}

/// Consecutive weights, aligned to their type. Not owned.
struct Weights {
  const void* data = nullptr;
  FloatType type = FloatType::F32;
  std::int64_t count = 0;

  Weights slice(std::int64_t first, std::int64_t length) const {
    return {static_cast<const char*>(data) + first * bytesOf(type), type, length};
  }
};

QS_INLINE float weightAt(const void* data, FloatType type, std::int64_t index) {
  if (type == FloatType::F32) return static_cast<const float*>(data)[index];
  const std::uint16_t bits = static_cast<const std::uint16_t*>(data)[index];
  return type == FloatType::F16 ? halfToFloat(bits) : bfloatToFloat(bits);
}

/// Converts weights in host memory to `weights.count` floats, exactly.
void widen(const Weights& weights, float* out);

/// Rounds to nearest even. A finite value beyond the type's range becomes its largest value, never
/// infinity. Returns how many did.
std::int64_t narrow(std::span<const float> values, FloatType type, void* out);

}  // namespace quantscope
