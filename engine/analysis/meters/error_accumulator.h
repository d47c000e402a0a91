#pragma once

#include <memory>
#include <span>

#include "engine/analysis/results.h"

namespace quantscope {

struct Calibration;

/// The calibrated errors of one tensor whose decoded values come from elsewhere, such as a file.
/// It computes on the CPU.
class ErrorAccumulator {
 public:
  explicit ErrorAccumulator(const Calibration& calibration);
  ~ErrorAccumulator();

  /// The next weights of the tensor, in any number.
  void add(std::span<const float> originals, std::span<const float> decoded);

  /// After the last of them, gives `result` its errors.
  void finish(TensorResult& result);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace quantscope
