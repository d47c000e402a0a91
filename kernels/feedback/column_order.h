#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/feedback_solver.h"

namespace quantscope {

/// The columns of H by rising H_jj. A solver holds H / unit in this order, with this diagonal.
struct ColumnOrder {
  std::vector<std::uint32_t> columns;
  std::vector<float> diagonal;  ///< Damped.
  float unit = 1;               ///< The mean of H_jj.
};

/// Whole runs of `runs[0]` columns are ordered by their sums, then the runs of `runs[1]` within
/// each, and so on. With no runs the columns stay in place. Nothing unless the diagonal is finite,
/// and somewhere above zero.
std::optional<ColumnOrder> columnOrderOf(std::span<const float> diagonal, Damping damping,
                                         std::span<const int> runs);

}  // namespace quantscope
