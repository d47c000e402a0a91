#pragma once

#include <cstdint>
#include <span>

namespace quantscope {

/// The types in which the back ends take weights.
enum class FloatType { F32, F16, BF16 };

constexpr int bytesOf(FloatType type) { return type == FloatType::F32 ? 4 : 2; }

/// Consecutive weights, aligned to their type. Not owned.
struct Weights {
  const void* data = nullptr;
  FloatType type = FloatType::F32;
  std::int64_t count = 0;

  Weights slice(std::int64_t first, std::int64_t length) const {
    return {static_cast<const char*>(data) + first * bytesOf(type), type, length};
  }
};

/// Converts weights in host memory to `weights.count` floats, exactly.
void widen(const Weights& weights, float* out);

/// Rounds to nearest even. A finite value beyond the type's range becomes its largest value, never
/// infinity. Returns how many did.
std::int64_t narrow(std::span<const float> values, FloatType type, void* out);

}  // namespace quantscope
