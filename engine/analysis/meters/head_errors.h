#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/calibration/calibration.h"
#include "kernels/backend.h"

namespace quantscope {

/// Whether the tensor has a Fisher diagonal, and its outputs are the logits.
bool givesLogits(const Model& model, const Calibrations& calibrations, std::size_t tensor);

/// An error that a whole column of the head shares moves every logit alike, which a softmax
/// ignores. This finds that part of the errors, from a sample of the rows.
class HeadErrors {
 public:
  explicit HeadErrors(const Calibration& calibration);

  /// Takes what it needs of these consecutive weights. They may lie in the device's memory.
  void add(Backend& backend, std::int64_t firstWeight, const Weights& originals,
           const float* decoded);

  /// Σ fisher · variance / Σ fisher · mean square, of each column's errors.
  double shareThatCounts() const;

 private:
  const Calibration* calibration_;
  std::vector<Range> sample_;
  std::int64_t rows_ = 0;
  std::vector<double> sums_;
  std::vector<double> squares_;
};

}  // namespace quantscope
