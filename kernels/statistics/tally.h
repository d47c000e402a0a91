#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/codec/scale_types.h"
#include "kernels/statistics/statistics.h"

namespace quantscope {

QS_INLINE std::uint32_t histogramKey(float value) { return bitsOf(value) >> Histogram::kKeyShift; }

/// A Histogram while it is being counted. A job is too small to overflow it.
struct DenseHistogram {
  std::array<std::uint32_t, Histogram::kKeyCount> counts = {};

  void add(float value) { ++counts[histogramKey(value)]; }
  Histogram sparse() const;
};

/// Statistics while a CPU is gathering them.
struct Tally {
  Statistics sums;
  DenseHistogram errors;
  DenseHistogram scales;
  std::array<std::uint32_t, 256> codes = {};

  void addScale(float scale, Fate fate) {
    scales.add(fabsf(scale));
    if (fate != Fate::Stored) countFate(sums, fate, 1);
  }

  /// Adds one weight to the sums in double precision, which no finite float overflows.
  void addSums(float weight, float decoded, std::int64_t position);

  Statistics finish(std::int64_t count, int codeCount) const;

  static void countFate(Statistics& statistics, Fate fate, std::int64_t blocks);
};

}  // namespace quantscope
