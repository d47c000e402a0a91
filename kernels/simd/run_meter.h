#pragma once

#include "kernels/simd/loops.h"
#include "kernels/statistics/tally.h"

namespace quantscope::simd {

/// Gathers a slice's statistics run by run, while each is still in the cache.
class RunMeter {
 public:
  explicit RunMeter(std::int64_t firstWeight) { tally_.sums.maxErrorAt = firstWeight; }

  /// Both arrays have kSlack to spare. `position` is that of the first weight within the tensor.
  void addWeights(const float* weights, const float* decoded, std::size_t count,
                  std::int64_t position);
  void addRanks(const std::uint8_t* ranks, std::size_t count, int codeCount);
  void addClipped(std::int64_t weights) {
    Tally::countStatus(tally_.sums, ScaleStatus::TooLarge, weights);
  }
  void addScales(const Scalings& scalings, std::size_t count);

  Statistics finish(const Codec& codec, const Codebook& book, int codeCount);

 private:
  const Loops& loops_ = loops();
  Tally tally_;
  std::int64_t count_ = 0;
  /// Neighbours often have one rank. Counting them apart spares each count the wait for the last.
  std::uint32_t ranks_[4][256] = {};
};

}  // namespace quantscope::simd
