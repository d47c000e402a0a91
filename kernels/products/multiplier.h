#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/floats.h"

namespace quantscope {

/// c = a · b, of contiguous row-major matrices. No extent reaches 2^31.
struct Product {
  const void* a = nullptr;  ///< [rows, depth], or [depth, rows] under `transposeA`.
  const void* b = nullptr;  ///< [depth, columns], or [columns, depth] under `transposeB`.
  void* c = nullptr;        ///< [rows, columns]. It is overwritten, with zeros for a depth of 0.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  bool transposeA = false;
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

  /// The same by a loop of ordinary calls, which the benchmark compares with.
  virtual void multiplyOneByOne(std::span<const Product> products) = 0;
};

// These load their library, which a program that multiplies nothing never needs, and throw
// DeviceError if it is missing.

/// Runs on the threads of the caller's task arena. Results do not depend on their number.
std::unique_ptr<Multiplier> makeCpuMultiplier();
std::unique_ptr<Multiplier> makeCudaMultiplier();

/// Consecutive groups of the T rows of `a`, each times its own matrix. With E groups:
///
///                a       b          c
///   plain        [T, D]  [E, D, N]  [T, N]
///   transposeB   [T, D]  [E, N, D]  [T, N]
///   transposeA   [T, D]  [T, N]     [E, D, N]   A group without rows gives zeros.
struct GroupedGemm {
  const void* a = nullptr;
  const void* b = nullptr;
  void* c = nullptr;
  std::int64_t rows = 0;                     ///< T
  std::int64_t inputs = 0;                   ///< D
  std::int64_t outputs = 0;                  ///< N
  std::span<const std::int64_t> batchSizes;  ///< The rows of each group, in host memory.
  bool transposeA = false;
  bool transposeB = false;
};

/// Throws std::invalid_argument if a size is negative or the sizes do not add up to `rows`.
void checkBatchSizes(std::span<const std::int64_t> batchSizes, std::int64_t rows);

/// One product for each group. Those of several such problems can share a call.
/// Throws std::invalid_argument for bad sizes, or if both flags are set.
std::vector<Product> productsOf(const GroupedGemm& gemm, FloatType type);

}  // namespace quantscope
