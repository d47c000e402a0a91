#include "kernels/cuda/reports.h"

#include <algorithm>
#include <utility>

#include "kernels/families/lattice/lattice.h"
#include "kernels/statistics/tally.h"

namespace quantscope::cuda {
namespace {

/// Goes through a report's counters once and in order, as none of them is in the host's caches.
class CounterReader {
 public:
  explicit CounterReader(const Report& report) : rest_(report.counters, report.used) {}

  /// The counters from `begin` to `end`, which lie after those that were taken before.
  std::span<const Counter> take(std::uint32_t begin, std::uint32_t end) {
    takeBelow(begin);
    return takeBelow(end);
  }

  Histogram takeHistogram(std::uint32_t begin, std::uint32_t end) {
    const std::uint32_t negative = std::min(end, begin + Histogram::kKeyCount / 2);
    std::int64_t zeros = 0;
    for (const Counter& zero : take(begin, begin + 1)) zeros += zero.count;
    const std::span<const Counter> above = takeBelow(negative);
    for (const Counter& zero : takeBelow(std::min(end, negative + 1))) zeros += zero.count;
    const std::span<const Counter> below = takeBelow(end);

    const auto binOf = [&](const Counter& counter) {
      return Histogram::Bin{counter.index - begin, counter.count};
    };
    std::vector<Histogram::Bin> bins(below.size() + (zeros > 0 ? 1 : 0) + above.size());
    auto next = std::transform(below.rbegin(), below.rend(), bins.begin(), binOf);
    if (zeros > 0) *next++ = {0, zeros};
    std::ranges::transform(above, next, binOf);
    return Histogram::ofOrdered(std::move(bins));
  }

 private:
  std::span<const Counter> takeBelow(std::uint32_t index) {
    const auto end =
        std::ranges::find_if(rest_, [&](const Counter& counter) { return counter.index >= index; });
    return {std::exchange(rest_, {end, rest_.end()}).begin(), end};
  }

  std::span<const Counter> rest_;
};

}  // namespace

Profile profileFrom(const Report& report, std::int64_t count) {
  CounterReader counters(report);
  Profile profile{.count = count,
                  .sumSquares = report.profile.squares,
                  .values = counters.takeHistogram(0, kScaleCounters)};
  for (const Counter& counter : counters.take(kStatusCounters, kCounterCount)) {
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
  CounterReader counters(report);
  Statistics statistics{.count = chunk.matrix.size(),
                        .errorSquares = sums.errorSquares,
                        .decodedSquares = sums.decodedSquares,
                        .products = sums.products,
                        .maxError = maxError,
                        .maxErrorAt = chunk.firstWeight +
                                      (maxError == 0 ? 0 : ~static_cast<std::uint32_t>(sums.worst)),
                        .errors = counters.takeHistogram(0, kScaleCounters),
                        .scales = counters.takeHistogram(kScaleCounters, kCodeCounters),
                        .codeUse = std::vector<std::int64_t>(codeCount)};
  for (const Counter& counter : counters.take(kCodeCounters, kCodeCounters + codeCount)) {
    statistics.codeUse[storedCode(codec, book, counter.index - kCodeCounters)] = counter.count;
  }
  for (const Counter& counter : counters.take(kStatusCounters, kCounterCount)) {
    Tally::countStatus(statistics, static_cast<ScaleStatus>(counter.index - kStatusCounters),
                       counter.count);
  }
  if (isLattice(job.fit->scheme)) {
    statistics.codeUse.assign(latticeTypeOf(latticeKindOf(job.fit->scheme)).rowCount(), 0);
    for (const Counter& counter : counters.take(kRowCounters, kJobCounterCount)) {
      statistics.codeUse[counter.index - kRowCounters] = counter.count;
    }
  }
  return statistics;
}

}  // namespace quantscope::cuda
