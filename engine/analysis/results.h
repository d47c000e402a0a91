#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/analysis/packed_source.h"
#include "engine/recipe/recipe.h"
#include "kernels/backend.h"
#include "kernels/reading.h"
#include "kernels/schemes/layout.h"
#include "kernels/statistics/statistics.h"

namespace quantscope {

/// What becomes of one tensor.
struct Assignment {
  OptionalScheme scheme;
  Matrix matrix;                ///< As the scheme sees the tensor.
  std::int64_t bytes = 0;       ///< Every stored byte, packed or kept.
  std::string reason;           ///< Why it is kept, or has another scheme than the recipe asks for.
  OptionalScheme fallbackFrom;  ///< What the recipe asks for, if the shape rules that out.
};

/// A squared error and the squared signal that it disturbs. Those of layers and experts add up.
struct ErrorSums {
  double error = 0;
  double signal = 0;

  /// √(error / signal), or nothing where there is no signal.
  std::optional<double> relative() const {
    return signal > 0 ? std::optional(std::sqrt(error / signal)) : std::nullopt;
  }

  /// 10·log10(signal / error), or nothing where either is zero.
  std::optional<double> sqnrDb() const {
    return signal > 0 && error > 0 ? std::optional(10 * std::log10(signal / error)) : std::nullopt;
  }

  void operator+=(const ErrorSums& other) {
    error += other.error;
    signal += other.signal;
  }
};

/// What is measured of a quantized tensor, or of several together. Each optional member needs a row
/// in metrics.cpp, through which it is added up, saved and shown.
struct Measurements {
  Statistics statistics;  ///< Of no weights for a kept tensor.

  // A tensor has these as far as it has a Calibration. Both are means over tokens, with each expert
  // counted by its share, so the first is the second without the inputs' correlations.
  std::optional<ErrorSums> weighted;  ///< Σ importance·(w − ŵ)² and Σ importance·w²
  std::optional<ErrorSums> output;    ///< ‖X(W − Ŵ)ᵀ‖² and ‖XWᵀ‖²

  /// Σ fisher·(w − ŵ)², what the errors add to the model's divergence. See Calibration::fisher.
  std::optional<double> predictedKl;
};

/// One expert's part of a stacked tensor's errors.
struct ExpertErrors {
  ErrorSums weighted;
  std::optional<ErrorSums> output;
  std::optional<double> predictedKl;

  Measurements measurements() const {
    return {.weighted = weighted, .output = output, .predictedKl = predictedKl};
  }
};

struct TensorResult : Measurements {
  std::size_t tensor = 0;
  Assignment assignment;  ///< Final: a tensor in which NaN or Inf turned up is kept.
  double bitsPerWeight = 0;
  std::shared_ptr<const Profile> profile;  ///< Null unless the tensor is floating point.
  std::vector<std::string> warnings;       ///< Non-finite values and saturated scales, in words.
  std::optional<Fit> fit;                  ///< What its chunks share, if it is quantized here.
  std::shared_ptr<const PackedSource> packed = bytesInFile();  ///< Where it has an exportedLayout.
  std::vector<ExpertErrors> experts;  ///< Empty unless the tensor stacks several.
  /// Null unless error feedback chose its codes. Then this is what plain rounding gives.
  std::shared_ptr<const TensorResult> plain;
  /// Its errors are estimates. A preview has exact bytes, and a result from a RowSample has none.
  bool sampled = false;
};

/// A trellis takes so long to search that a preview measures only a sample of its tiles.
enum class Accuracy { Exact, Preview };

using ResultPointer = std::shared_ptr<const TensorResult>;

struct Totals : Measurements {
  std::int64_t originalBytes = 0;
  std::int64_t bytes = 0;  ///< Of all tensors, kept ones included.
  std::int64_t weights = 0;
  double bitsPerWeight = 0;
  std::size_t quantizedTensors = 0;
  std::size_t fallbackTensors = 0;  ///< Quantized, but not as asked, because of their shape.
  std::size_t tensorsWithWarnings = 0;
  std::size_t sampledTensors = 0;
  /// Weight tensors of a compared file that could not be measured. With any, the statistics are
  /// those of a part, and no overall error is to be shown.
  std::size_t unmeasuredTensors = 0;
  std::size_t maxErrorTensor = 0;
  Histogram values;  ///< Of the quantized tensors' weights.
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
