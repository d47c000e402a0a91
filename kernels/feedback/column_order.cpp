#include "kernels/feedback/column_order.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace quantscope {
namespace {

/// The columns of each run are still consecutive.
void sortRuns(std::span<std::uint32_t> columns, int run, std::span<const float> diagonal) {
  std::vector<std::pair<double, std::uint32_t>> sums;
  for (std::size_t i = 0; i < columns.size(); i += run) {
    const auto own = diagonal.subspan(columns[i], run);
    sums.emplace_back(std::accumulate(own.begin(), own.end(), 0.0), columns[i]);
  }
  std::ranges::sort(sums);
  for (std::uint32_t i = 0; i < columns.size(); ++i) columns[i] = sums[i / run].second + i % run;
}

}  // namespace

std::optional<ColumnOrder> columnOrderOf(std::span<const float> diagonal, Damping damping,
                                         std::span<const int> runs) {
  const double sum = std::accumulate(diagonal.begin(), diagonal.end(), 0.0);
  ColumnOrder order{.unit = static_cast<float>(sum / static_cast<double>(diagonal.size()))};
  if (!std::isnormal(order.unit) || order.unit < 0) return std::nullopt;
  order.columns.resize(diagonal.size());
  std::iota(order.columns.begin(), order.columns.end(), 0);
  std::size_t outer = diagonal.size();
  for (const int run : runs) {
    for (std::size_t first = 0; first < diagonal.size(); first += outer) {
      sortRuns(std::span(order.columns).subspan(first, outer), run, diagonal);
    }
    outer = run;
  }
  for (const std::uint32_t j : order.columns) {
    order.diagonal.push_back(diagonal[j] / order.unit * (1 + damping.own) + damping.mean);
  }
  return order;
}

}  // namespace quantscope
