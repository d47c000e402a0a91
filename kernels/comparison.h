#pragma once

#include <cstdint>
#include <span>

#include "kernels/backend.h"

namespace quantscope {

// These measure weights that someone else has quantized. They run on the caller's thread.

struct Difference {
  Profile profile;        ///< Of the originals.
  Statistics statistics;  ///< Of the weights that are finite on both sides.
  /// Weights that are NaN or infinite on one side, and something else on the other.
  std::int64_t incomparable = 0;

  void merge(const Difference& other);
};

/// Of fewer than 2^31 weights, the first of which is `firstWeight` of their tensor.
Difference differenceOf(std::span<const float> originals, std::span<const float> decoded,
                        std::int64_t firstWeight);

/// Fills in the scales and the use of codes as the job's planes store them. It writes no values.
void countStored(const DecodeJob& job, Statistics& statistics);

}  // namespace quantscope
