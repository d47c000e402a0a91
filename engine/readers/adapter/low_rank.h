#pragma once

#include <optional>

#include "engine/model/contents.h"

namespace quantscope {

/// W' = W + scaling · B·A (LoRA, arXiv:2106.09685). DoRA (arXiv:2402.09353) then scales each
/// output's weights by magnitude / their norm.
struct LowRankUpdate {
  StoredTensor a;  ///< [rank, inputs, ...]
  StoredTensor b;  ///< [outputs, rank, 1, ...]
  double scaling = 1;
  bool inputsFirst = false;  ///< The weight is [inputs, outputs], as an embedding is.
  /// DoRA's length for the weights of each output.
  std::optional<StoredTensor> magnitudes;
};

/// The values of `weight` with the update, in its own type. Nothing is read until they are, and
/// from then on the update's factors stay in memory.
Extent withUpdate(const StoredTensor& weight, LowRankUpdate update);

/// `vector` + scaling · `addend`, in the type of `vector`.
Extent withAddend(const StoredTensor& vector, const StoredTensor& addend, double scaling);

}  // namespace quantscope
