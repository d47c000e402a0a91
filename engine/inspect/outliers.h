#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/analysis/prepared_model.h"
#include "engine/analysis/results.h"
#include "engine/task.h"

namespace quantscope {

/// The columns of shownMatrix whose RMS is far above that of the median column.
struct OutlierColumns {
  static constexpr double kLeastRatio = 4;

  std::vector<std::int64_t> columns;  ///< The largest first.
  double ratio = 0;                   ///< Of the largest one's RMS to the median's.
  std::int64_t peakAt = 0;            ///< The largest weight of the largest column.
};

/// Finds none in a tensor with too few rows or columns to tell a column from chance. The weights
/// must be finite.
OutlierColumns outlierColumnsOf(const PreparedModel& model, std::size_t tensor, Task& task);

/// Peak / RMS, where a weight's peak is the largest magnitude among those that share its scale. The
/// step of a uniform quantizer follows the peak, so every doubling costs it 6 dB of SQNR.
struct CrestFactor {
  double all = 0;  ///< The RMS over all weights of their group's peak, over the weights' own RMS.
  double withoutColumns = 0;    ///< The same if the given columns did not exist.
  std::int64_t faintestAt = 0;  ///< The least peak that is not zero, whose scale is erased first.
};

CrestFactor crestFactorOf(const PreparedModel& model, const TensorResult& result,
                          std::span<const std::int64_t> columns, Task& task);

std::optional<std::int64_t> firstNonFinite(const PreparedModel& model, std::size_t tensor,
                                           Task& task);

/// mean(w⁴) / mean(w²)²: 3 for a Gaussian, more for heavier tails. It
/// comes from the histogram, and so needs no weights.
double kurtosisOf(const Profile& profile);

}  // namespace quantscope
