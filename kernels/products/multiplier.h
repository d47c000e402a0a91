#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "kernels/floats.h"

namespace quantscope {

/// c = a · b, of contiguous row-major matrices. No extent reaches 2^31.
struct Product {
  const void* a = nullptr;  ///< [rows, depth]
  const void* b = nullptr;  ///< [depth, columns], or [columns, depth] under `transposeB`.
  void* c = nullptr;        ///< [rows, columns]. It is overwritten, with zeros for a depth of 0.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  bool transposeB = false;
};

/// Multiplies matrices with a BLAS library, summing in f32. They lie in memory from the
/// `tryAllocate` of a back end on the same device. Calls return when their work is done.
class Multiplier {
 public:
  virtual ~Multiplier() = default;

  /// Of all three matrices: BF16 where tensor cores take it, or else F32.
  virtual FloatType type() const = 0;

  /// Many products of different sizes, in as few launches as pays.
  virtual void multiply(std::span<const Product> products) = 0;
};

/// Device::makeMultiplier of the CPU. It runs on the threads of the caller's task arena, and its
/// results do not depend on their number.
std::unique_ptr<Multiplier> makeCpuMultiplier();

}  // namespace quantscope
