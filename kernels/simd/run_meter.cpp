#include "kernels/simd/run_meter.h"

#include <algorithm>

namespace quantscope::simd {

void RunMeter::addWeights(const float* weights, const float* decoded, std::size_t count,
                          std::int64_t position) {
  // Longer sums in f32 would drift by more than the back ends may differ.
  constexpr std::size_t kTermsPerLane = 16;
  const std::size_t longestSum = kTermsPerLane * loops_.lanes;
  std::uint32_t keys[kTermsPerLane * 16 + kSlack];
  Statistics& total = tally_.sums;
  for (std::size_t first = 0; first < count; first += longestSum) {
    const std::size_t size = std::min(longestSum, count - first);
    const Sums sums = loops_.measure(weights + first, decoded + first, size, keys);
#pragma GCC unroll 8
    for (std::size_t i = 0; i < size; ++i) ++tally_.errors.counts[keys[i]];

    const bool holdsLargest = sums.maxError > 0 && sums.maxError >= total.maxError;
    if (squaresSafely(sums.maxError) && squaresSafely(sums.maxWeight) && !holdsLargest) {
      total.errorSquares += sums.errorSquares;
      total.decodedSquares += sums.decodedSquares;
      total.products += sums.products;
      continue;
    }
    for (std::size_t i = first; i < first + size; ++i) {
      tally_.addSums(weights[i], decoded[i], position + static_cast<std::int64_t>(i));
    }
  }
  count_ += static_cast<std::int64_t>(count);
}

void RunMeter::addRanks(const std::uint8_t* ranks, std::size_t count, int codeCount) {
  if (codeCount <= kFewRanks) return loops_.countFewRanks(ranks, count, ranks_[0]);
  std::size_t i = 0;
  for (; i + 4 <= count; i += 4) {
#pragma GCC unroll 4
    for (std::size_t j = 0; j < 4; ++j) ++ranks_[j][ranks[i + j]];
  }
  for (; i < count; ++i) ++ranks_[0][ranks[i]];
}

void RunMeter::addScales(const Scalings& scalings, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i)
    tally_.addScale(scalings.scales[i], static_cast<ScaleStatus>(scalings.statuses[i]));
}

Statistics RunMeter::finish(const Codec& codec, const Codebook& book, int codeCount) {
  for (int rank = 0; rank < codeCount; ++rank) {
    for (const auto& counts : ranks_) tally_.codes[storedCode(codec, book, rank)] += counts[rank];
  }
  return tally_.finish(count_, codeCount);
}

}  // namespace quantscope::simd
