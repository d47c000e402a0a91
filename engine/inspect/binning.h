#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/statistics/histogram.h"

namespace quantscope {

/// Bars to draw. There is one more edge than there are bars, or nothing at all.
struct Bars {
  std::vector<double> edges;
  std::vector<double> percents;
  double total = 0;  ///< The count that makes 100%.
};

/// The largest magnitude that the histogram's bins reach. Zero if it has only zeros.
double reachOf(const Histogram& histogram);

/// The reach of all but the rare tails, which would press the rest into a few bars.
double bulkReachOf(const Histogram& histogram);

/// Equal bars that cover -reach to reach. Their edges are edges of the histogram's own bins, so no
/// bin is split and every bar is an exact count.
Bars linearBars(const Histogram& histogram, double reach);

/// Bars of equal width on a logarithmic axis, over the positive values.
Bars logarithmicBars(const Histogram& histogram);

/// Bars between the given edges, so that two histograms can be compared.
Bars barsBetween(const Histogram& histogram, const std::vector<double>& edges);

/// One bar around each of 0, 1, 2 and so on.
Bars indexedBars(std::span<const std::int64_t> counts);

}  // namespace quantscope
