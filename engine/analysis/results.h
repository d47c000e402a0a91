#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "engine/analysis/recipe.h"
#include "kernels/backend.h"
#include "kernels/reading.h"
#include "kernels/schemes/layout.h"
#include "kernels/statistics/statistics.h"

namespace quantscope {

/// What becomes of one tensor.
struct Assignment {
  Choice scheme;
  Matrix matrix;           ///< As the scheme sees the tensor.
  std::int64_t bytes = 0;  ///< Every stored byte, packed or kept.
  std::string reason;      ///< Why it is kept, or has another scheme than the recipe asks for.
  Choice fallbackFrom;     ///< What the recipe asks for, if the shape rules that out.
};

struct TensorResult {
  std::size_t tensor = 0;
  Assignment assignment;  ///< Final: a tensor in which NaN or Inf turned up is kept.
  double bitsPerWeight = 0;
  std::shared_ptr<const Profile> profile;  ///< Null unless the tensor is floating point.
  Statistics statistics;                   ///< Of no weights if the tensor is kept.
  std::vector<std::string> warnings;       ///< Non-finite values and saturated scales, in words.
  std::optional<Fit> fit;  ///< What encoding starts from, unless the tensor is kept.
};

using ResultPointer = std::shared_ptr<const TensorResult>;

struct Totals {
  std::int64_t originalBytes = 0;
  std::int64_t bytes = 0;  ///< Of all tensors, kept ones included.
  std::int64_t weights = 0;
  double bitsPerWeight = 0;
  std::size_t quantizedTensors = 0;
  std::size_t fallbackTensors = 0;  ///< Quantized, but not as asked, because of their shape.
  std::size_t tensorsWithWarnings = 0;
  std::size_t maxErrorTensor = 0;
  Statistics statistics;  ///< Of the quantized tensors.
  Histogram values;       ///< Of the quantized tensors' weights.
};

/// Part of one plane, exactly as an export stores it.
struct BytePage {
  std::size_t tensor = 0;
  std::shared_ptr<const Layout> layout;
  int plane = 0;
  Range range;
  std::vector<std::byte> bytes;
};

/// Consecutive weights of a quantized tensor, before and after.
struct WeightPage {
  std::size_t tensor = 0;
  Range range;
  std::vector<float> originals;
  std::vector<Reading> readings;
};

}  // namespace quantscope
