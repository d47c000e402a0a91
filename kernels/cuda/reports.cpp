#include "kernels/cuda/reports.h"

#include <algorithm>

#include "kernels/families/lattice/lattice.h"
#include "kernels/statistics/tally.h"

namespace quantscope::cuda {
namespace {

std::span<const Counter> countersIn(const Report& report, std::uint32_t begin, std::uint32_t end) {
  const auto from = [&](std::uint32_t index) {
    return std::partition_point(report.counters, report.counters + report.used,
                                [&](const Counter& counter) { return counter.index < index; });
  };
  return {from(begin), from(end)};
}

Histogram histogramIn(const Report& report, std::uint32_t begin, std::uint32_t end) {
  const std::uint32_t negative = begin + Histogram::kKeyCount / 2;
  const std::span<const Counter> below = countersIn(report, negative, end);
  const std::span<const Counter> above = countersIn(report, begin, negative);
  std::vector<Histogram::Bin> bins;
  bins.reserve(below.size() + above.size());
  for (const Counter& counter : below) bins.push_back({counter.index - begin, counter.count});
  std::reverse(bins.begin(), bins.end());
  for (const Counter& counter : above) bins.push_back({counter.index - begin, counter.count});
  return Histogram(std::move(bins));
}

}  // namespace

Profile profileFrom(const Report& report, std::int64_t count) {
  Profile profile{.count = count,
                  .sumSquares = report.profile.squares,
                  .values = histogramIn(report, 0, kScaleCounters)};
  for (const Counter& counter : countersIn(report, kStatusCounters, kCounterCount)) {
    profile.nonFinite += counter.count;
  }
  if (profile.nonFinite < count) {
    profile.minimum = report.profile.extrema.low;
    profile.maximum = report.profile.extrema.high;
  }
  return profile;
}

Statistics statisticsFrom(const Report& report, const QuantizeJob& job, const Codec& codec,
                          const Codebook& book) {
  const Chunk& chunk = job.chunk;
  const int codeCount = codec.coding == Coding::Cast ? 0 : codec.codeCount();
  const Sums& sums = report.sums;
  const float maxError = floatOf(static_cast<std::uint32_t>(sums.worst >> 32));
  Statistics statistics{.count = chunk.matrix.size(),
                        .errorSquares = sums.errorSquares,
                        .decodedSquares = sums.decodedSquares,
                        .products = sums.products,
                        .maxError = maxError,
                        .maxErrorAt = chunk.firstWeight +
                                      (maxError == 0 ? 0 : ~static_cast<std::uint32_t>(sums.worst)),
                        .errors = histogramIn(report, 0, kScaleCounters),
                        .scales = histogramIn(report, kScaleCounters, kCodeCounters),
                        .codeUse = std::vector<std::int64_t>(codeCount)};
  for (const Counter& counter : countersIn(report, kCodeCounters, kCodeCounters + codeCount)) {
    statistics.codeUse[storedCode(codec, book, counter.index - kCodeCounters)] = counter.count;
  }
  if (isLattice(job.fit->scheme)) {
    statistics.codeUse.assign(latticeTypeOf(latticeKindOf(job.fit->scheme)).rowCount(), 0);
    for (const Counter& counter : countersIn(report, kRowCounters, kJobCounterCount)) {
      statistics.codeUse[counter.index - kRowCounters] = counter.count;
    }
  }
  for (const Counter& counter : countersIn(report, kStatusCounters, kCounterCount)) {
    Tally::countStatus(statistics, static_cast<ScaleStatus>(counter.index - kStatusCounters),
                       counter.count);
  }
  return statistics;
}

}  // namespace quantscope::cuda
