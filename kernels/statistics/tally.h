#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/numbers/scale_types.h"
#include "kernels/statistics/statistics.h"

namespace quantscope {

/// A Histogram while it is being counted. A job is too small to overflow it.
struct DenseHistogram {
  std::array<std::uint32_t, Histogram::kKeyCount> counts = {};

  void add(float value) { ++counts[bitsOf(value) >> Histogram::kKeyShift]; }
  Histogram sparse() const;
};

/// Statistics while a CPU is gathering them.
struct Tally {
  Statistics sums;
  DenseHistogram errors;
  DenseHistogram scales;
  std::array<std::uint32_t, 256> codes = {};

  void addScale(float scale, ScaleStatus status) {
    scales.add(fabsf(scale));
    if (status != ScaleStatus::Stored) countStatus(sums, status, 1);
  }

  /// Adds one weight to the sums in double precision, which no finite float overflows.
  void addSums(float weight, float decoded, std::int64_t position);

  Statistics finish(std::int64_t count, int codeCount) const;

  static void countStatus(Statistics& statistics, ScaleStatus status, std::int64_t blocks);
};

}  // namespace quantscope
