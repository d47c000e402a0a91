#pragma once

#include <span>
#include <vector>

#include "engine/analysis/prepared_model.h"
#include "engine/analysis/results.h"

namespace quantscope {

/// A tensor's loss is its predicted KL. Without that, it is s · Σ(w − ŵ)² / Σw², plus 0.2 σ² for a
/// head whose logits get noise of variance σ², which follows a language model's KL divergence in
/// nats. The factors s are fitted to the measurements in docs/validation.md.
struct Sensitivity {
  double plain = 0;       ///< For each unit of relative squared weight error,
  double calibrated = 0;  ///< or of weighted or output error where the tensor has that.

  // A head's error counts absolutely too, as logits have a scale of their own.
  double logits = 0;        ///< How many it gives. Zero for other tensors.
  double inputSquares = 0;  ///< A guess at the squared length of its input, without calibration.

  /// Of an expert, which counts as if its Fisher diagonal were at least this.
  double leastFisher = 0;
};

/// One for each tensor. Throws FileError.
std::vector<Sensitivity> sensitivitiesOf(const PreparedModel& model);

/// By the most telling measure that the result has. Zero for a kept tensor.
double lossOf(const TensorResult& result, std::span<const Sensitivity> sensitivities);

}  // namespace quantscope
