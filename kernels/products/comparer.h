#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/floats.h"

namespace quantscope {

/// Fewer than 2^31 consecutive weights w of one matrix, and what they decode to, ŵ. All but
/// `originals` and `importance` must lie in the device's own memory.
struct CompareJob {
  Weights originals;
  const float* decoded = nullptr;
  float perUnit = 1;  ///< As in Fit. It keeps the squares within the range of floats.

  bool roundsDecoded = false;  ///< To the type of the originals, as an export of values does.

  /// In host memory. Weight i has `importance[(firstWeight + i) / run % importance.size()]`.
  std::span<const float> importance;
  std::int64_t run = 1;
  std::int64_t firstWeight = 0;

  // Where they are not null, these receive the operands of a Multiplier.
  void* errors = nullptr;   ///< w − ŵ
  void* weights = nullptr;  ///< w
};

struct WeightedSquares {
  double error = 0;   ///< Σ importance·(w − ŵ)²
  double signal = 0;  ///< Σ importance·w²
};

/// Subtracts decoded weights from their originals, and weighs the errors. Sums agree between
/// devices to 1e-5 and do not change from run to run. Calls return when their work is done.
class Comparer {
 public:
  virtual ~Comparer() = default;

  /// `operands` is the type of the Multiplier on the same device.
  virtual std::vector<WeightedSquares> compare(std::span<const CompareJob> jobs,
                                               FloatType operands) = 0;
};

/// Device::makeComparer of the CPU. It runs on the threads of the caller's task arena.
std::unique_ptr<Comparer> makeCpuComparer();

}  // namespace quantscope
