#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/codec/scale_rules.h"

namespace quantscope::simd {

/// The Scaling of each block of a run, field by field, so that a vector holds those of neighbours.
struct alignas(64) Scalings {
  static constexpr std::size_t kCapacity = 128;  ///< Whole vectors of any width.

  /// In place of a ScaleStatus: the block has no Scaling yet.
  static constexpr std::int32_t kOpen = -1;

  std::int32_t scaleBits[kCapacity];
  std::int32_t offsetBits[kCapacity];
  std::int32_t statuses[kCapacity];
  float scales[kCapacity];
  float offsets[kCapacity];
  float origins[kCapacity];
  float divisors[kCapacity];
  float reciprocals[kCapacity];
  std::int32_t divides[kCapacity];

  Step stepOf(std::size_t i) const {
    return {scales[i], offsets[i], origins[i], divisors[i], reciprocals[i], divides[i] != 0};
  }

  void set(std::size_t i, const Scaling& scaling) {
    scaleBits[i] = static_cast<std::int32_t>(scaling.scaleBits);
    offsetBits[i] = static_cast<std::int32_t>(scaling.offsetBits);
    statuses[i] = static_cast<std::int32_t>(scaling.status);
    scales[i] = scaling.step.scale;
    offsets[i] = scaling.step.offset;
    origins[i] = scaling.step.origin;
    divisors[i] = scaling.step.divisor;
    reciprocals[i] = scaling.step.reciprocal;
    divides[i] = scaling.step.divides ? 1 : 0;
  }
};

}  // namespace quantscope::simd
