#include "kernels/feedback/column_order.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace quantscope {

std::optional<ColumnOrder> columnOrderOf(std::span<const float> diagonal, Damping damping) {
  const double sum = std::accumulate(diagonal.begin(), diagonal.end(), 0.0);
  ColumnOrder order{.unit = static_cast<float>(sum / static_cast<double>(diagonal.size()))};
  if (!std::isnormal(order.unit) || order.unit < 0) return std::nullopt;
  order.columns.resize(diagonal.size());
  std::iota(order.columns.begin(), order.columns.end(), 0);
  std::ranges::stable_sort(order.columns, {}, [&](std::uint32_t j) { return diagonal[j]; });
  for (const std::uint32_t j : order.columns) {
    order.diagonal.push_back(diagonal[j] / order.unit * (1 + damping.own) + damping.mean);
  }
  return order;
}

}  // namespace quantscope
