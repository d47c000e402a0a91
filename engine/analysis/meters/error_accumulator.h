#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/analysis/meters/error_meter.h"

namespace quantscope {

/// The calibrated errors of one tensor whose decoded values come from elsewhere, such as a file.
/// It computes on the CPU.
class ErrorAccumulator {
 public:
  ErrorAccumulator(const Calibration& calibration, bool ofLogits) : sums_(calibration) {
    if (ofLogits) sums_.head.emplace(calibration);
  }

  /// The next weights of the tensor, in any number.
  void add(std::span<const float> originals, std::span<const float> decoded);

  /// After the last of them, gives `result` its errors.
  void finish(TensorResult& result);

 private:
  /// Measures the waiting weights, as far as they make up whole outputs.
  void measure();

  std::unique_ptr<Device> device_ = makeCpuDevice();
  ErrorMeter meter_{*device_, defaultLimits(*device_, 0)};
  CalibratedSums sums_;
  std::int64_t done_ = 0;
  std::vector<float> originals_;
  std::vector<float> decoded_;
};

}  // namespace quantscope
