#pragma once

#include <array>
#include <cstdint>

#include "kernels/statistics/statistics.h"

// For adding up the statistics of thousands of tensors, where Histogram::merge is too slow.

namespace quantscope {

/// It has a counter for every key, so it need not look for any.
class HistogramSum {
 public:
  void add(const Histogram& histogram) {
    for (const Histogram::Bin bin : histogram.bins()) counts_[bin.key] += bin.count;
  }

  Histogram histogram() const;

 private:
  std::array<std::int64_t, Histogram::kKeyCount> counts_ = {};
};

/// Statistics::merge without the histograms of errors and scales.
void mergeSums(Statistics& sum, const Statistics& other);

}  // namespace quantscope
