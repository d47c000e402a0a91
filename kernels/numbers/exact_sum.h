#pragma once

#include "kernels/numbers/bits.h"

namespace quantscope {

/// A sum of numbers from 0 to 1 in fixed point. As integers add exactly, it is the same in any
/// order, so a decision that rests on it is the same on every back end and for every chunk size.
struct ExactSum {
  std::uint64_t low = 0;  ///< Both halves have room for 2^32 terms.
  std::uint64_t high = 0;

  QS_INLINE void add(float term) {
    const auto ticks = static_cast<std::uint64_t>(lesser(term, 1.0F) * 0x1p62F);
    low += ticks & 0xFFFFFFFFU;
    high += ticks >> 32;
  }

  QS_INLINE void add(const ExactSum& other) {
    high += other.high + (other.low >> 32) + (low >> 32);
    low = (low & 0xFFFFFFFFU) + (other.low & 0xFFFFFFFFU);
  }

  /// Adds one weight's squared error, in units of which no weight has more than one.
  QS_INLINE void addError(float importance, float error, float perUnit) {
    const float scaled = lesser(fabsf(error * perUnit), 1.0F);
    add(importance * scaled * scaled);
  }

  double value() const {
    return static_cast<double>(high + (low >> 32)) * 0x1p-30 +
           static_cast<double>(low & 0xFFFFFFFFU) * 0x1p-62;
  }
};

}  // namespace quantscope
