#include "kernels/statistics/tally.h"

namespace quantscope {

Histogram DenseHistogram::sparse() const {
  constexpr std::uint32_t kNegative = Histogram::kKeyCount / 2;
  // Most of the range is empty, which shows sooner for many bins at once.
  constexpr std::uint32_t kStretch = 64;
  std::vector<Histogram::Bin> bins;
  const auto collect = [&](std::uint32_t first, bool descending) {
    const std::uint32_t* stretch = &counts[first];
    std::uint32_t any = 0;
    for (std::size_t i = 0; i < kStretch; ++i) any |= stretch[i];
    for (std::uint32_t i = 0; any != 0 && i < kStretch; ++i) {
      const std::uint32_t key = first + (descending ? kStretch - 1 - i : i);
      if (counts[key] != 0) bins.push_back({key, counts[key]});
    }
  };
  for (std::uint32_t end = Histogram::kKeyCount; end > kNegative; end -= kStretch)
    collect(end - kStretch, true);
  for (std::uint32_t first = 0; first < kNegative; first += kStretch) collect(first, false);
  return Histogram(std::move(bins));
}

void Tally::addSums(float weight, float decoded, std::int64_t position) {
  const double error = static_cast<double>(weight) - decoded;
  sums.errorSquares += error * error;
  sums.decodedSquares += static_cast<double>(decoded) * decoded;
  sums.products += static_cast<double>(weight) * decoded;
  // The fast paths compare errors as floats, so all must, to agree on which is the largest.
  const float magnitude = fabsf(weight - decoded);
  if (magnitude > sums.maxError || (magnitude == sums.maxError && position < sums.maxErrorAt)) {
    sums.maxError = magnitude;
    sums.maxErrorAt = position;
  }
}

Statistics Tally::finish(std::int64_t count, int codeCount) const {
  Statistics statistics = sums;
  statistics.count = count;
  statistics.errors = errors.sparse();
  statistics.scales = scales.sparse();
  statistics.codeUse.assign(codes.begin(), codes.begin() + codeCount);
  return statistics;
}

void Tally::countStatus(Statistics& statistics, ScaleStatus status, std::int64_t blocks) {
  if (status == ScaleStatus::Zero) statistics.zeroScales += blocks;
  if (status == ScaleStatus::TooLarge) statistics.scalesSaturatedHigh += blocks;
  if (status == ScaleStatus::TooSmall) statistics.scalesSaturatedLow += blocks;
}

}  // namespace quantscope
