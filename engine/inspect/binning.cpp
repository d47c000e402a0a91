#include "engine/inspect/binning.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

namespace quantscope {
namespace {

/// With 16 bins to an octave, multiples of a power of two are bin edges up to the 32nd.
constexpr double kMostBarsPerSide = 32;

/// Half as fine as the bins, whose uneven widths on a logarithmic axis would draw a saw.
constexpr double kBarsPerOctave = 8;
constexpr double kMostLogarithmicBars = 96;

/// So few bins are single values rather than a distribution, and must not be split.
constexpr std::size_t kFewBins = 3;

Bars barsOf(std::vector<double> edges, std::vector<double> counts, double total) {
  if (total <= 0) return {};
  for (double& count : counts) count *= 100 / total;
  return {std::move(edges), std::move(counts), total};
}

bool holdsZero(const Histogram::Bin& bin) { return bin.lower() <= 0 && bin.upper() >= 0; }

}  // namespace

Bars barsBetween(const Histogram& histogram, const std::vector<double>& edges) {
  if (edges.empty()) return {};
  return barsOf(edges, histogram.resample(edges), static_cast<double>(histogram.total()));
}

double reachOf(const Histogram& histogram) {
  double reach = 0;
  for (const Histogram::Bin& bin : histogram.bins()) {
    if (!holdsZero(bin)) reach = std::max({reach, -bin.lower(), bin.upper()});
  }
  return reach;
}

double bulkReachOf(const Histogram& histogram) {
  const double bulk = 1.15 * histogram.magnitudes().quantile(0.999);
  return bulk > 0 ? std::min(bulk, reachOf(histogram)) : reachOf(histogram);
}

Bars linearBars(const Histogram& histogram, double reach) {
  if (!(reach > 0) || !std::isfinite(reach)) return {};
  const double step = std::exp2(std::ceil(std::log2(reach / kMostBarsPerSide)));
  const int side = static_cast<int>(std::ceil(reach / step));
  std::vector<double> edges;
  for (int edge = -side; edge <= side; ++edge) edges.push_back(edge * step);
  return barsBetween(histogram, edges);
}

Bars logarithmicBars(const Histogram& histogram) {
  std::vector<Histogram::Bin> bins;
  std::copy_if(
      histogram.bins().begin(), histogram.bins().end(), std::back_inserter(bins),
      [](const Histogram::Bin& bin) { return bin.lower() > 0 && std::isfinite(bin.upper()); });
  if (bins.empty()) return {};

  std::vector<double> edges;
  if (bins.size() <= kFewBins) {
    for (const Histogram::Bin& bin : bins) {
      if (edges.empty() || edges.back() != bin.lower()) edges.push_back(bin.lower());
      edges.push_back(bin.upper());
    }
    return barsBetween(histogram, edges);
  }

  const double low = std::log2(bins.front().lower());
  const double high = std::log2(bins.back().upper());
  double perOctave = kBarsPerOctave;
  while ((high - low) * perOctave > kMostLogarithmicBars) perOctave /= 2;
  const int last = static_cast<int>(std::ceil(high * perOctave));
  for (int edge = static_cast<int>(std::floor(low * perOctave)); edge <= last; ++edge) {
    edges.push_back(std::exp2(edge / perOctave));
  }
  return barsBetween(histogram, edges);
}

Bars indexedBars(std::span<const std::int64_t> counts) {
  std::vector<double> edges{-0.5};
  std::vector<double> heights;
  double total = 0;
  for (const std::int64_t count : counts) {
    edges.push_back(edges.back() + 1);
    heights.push_back(static_cast<double>(count));
    total += heights.back();
  }
  return barsOf(std::move(edges), std::move(heights), total);
}

}  // namespace quantscope
