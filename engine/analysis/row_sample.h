#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/analysis/quantizer.h"

namespace quantscope {

/// A few rows of each tensor, from which its errors are estimated. Every row is as likely to be
/// among them, and the same are taken on every run. They are read when they are first needed, into
/// a quantizer of their own, which so waits for no other work.
class RowSample {
 public:
  struct Size {
    std::int64_t weights = 0;  ///< About so many in all,
    std::int64_t least = 0;    ///< but so many of each tensor, and a row.
    /// Unless zero, a row is patched together from pieces of this length that keep their columns.
    /// Long rows are then seen in more places. Blocks must divide it.
    std::int64_t piece = 0;
    bool operator==(const Size&) const = default;
  };

  /// `tensors` ascend. `model` must outlive every call of `estimate`.
  RowSample(const PreparedModel& model, std::span<const std::size_t> tensors, Size size,
            DeviceOptions device);

  /// Whether rows tell what `scheme` does to the tensor. They cannot where many share a scale.
  static bool canTell(const PreparedModel& model, std::size_t tensor, const Scheme& scheme);

  /// For some of those tensors, which ascend: `sampled` results whose sums stand for the whole
  /// tensor's. They have no largest error, histograms, output error or bytes. Throws FileError.
  std::vector<TensorResult> estimate(std::span<const std::size_t> tensors, const Scheme& scheme,
                                     Task& task);

 private:
  const PreparedModel& model_;
  std::vector<std::size_t> tensors_;
  ModelPointer rows_;  ///< A tensor for each of those.
  Quantizer quantizer_;
};

}  // namespace quantscope
