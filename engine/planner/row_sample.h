#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/analysis/quantizer.h"

namespace quantscope {

/// A few rows of each tensor, from which its errors are estimated. It works on the CPU, and so
/// waits for no device.
class RowSample {
 public:
  /// Reads about `weights` in all, but at least a row of each of `tensors`. Throws FileError.
  RowSample(const PreparedModel& model, std::span<const std::size_t> tensors, std::int64_t weights,
            int threads, Task& task);

  /// For some of those tensors, which ascend: results whose errors stand for the whole tensor's.
  std::vector<TensorResult> estimate(std::span<const std::size_t> tensors, const Scheme& scheme,
                                     Task& task);

 private:
  const PreparedModel& model_;
  ModelPointer rows_;  ///< Its tensors are named by their index in the model.
  Quantizer quantizer_;
};

}  // namespace quantscope
