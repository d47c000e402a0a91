#include "kernels/statistics/tally.h"

namespace quantscope {

Histogram DenseHistogram::sparse() const {
  constexpr std::uint32_t kNegative = Histogram::kKeyCount / 2;
  std::vector<Histogram::Bin> bins;
  for (std::uint32_t key = Histogram::kKeyCount - 1; key >= kNegative; --key) {
    if (counts[key] != 0) bins.push_back({key, counts[key]});
  }
  for (std::uint32_t key = 0; key < kNegative; ++key) {
    if (counts[key] != 0) bins.push_back({key, counts[key]});
  }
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

void Tally::countFate(Statistics& statistics, Fate fate, std::int64_t blocks) {
  if (fate == Fate::Zero) statistics.zeroScales += blocks;
  if (fate == Fate::TooLarge) statistics.scalesSaturatedHigh += blocks;
  if (fate == Fate::TooSmall) statistics.scalesSaturatedLow += blocks;
}

}  // namespace quantscope
