#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/families/zero_points/grids.h"

namespace quantscope::simd {

/// The vector loops of uintN. Arrays have kSlack to spare, unless a member says otherwise.
struct ZeroPointLoops {
  /// The best of several trials, with one in each lane.
  ZeroPointGrid (*search)(const ZeroPointTrials& trials, const float* weights,
                          const float* importances, std::size_t count);

  void (*encode)(const ZeroPointGrid& grid, const float* weights, std::size_t count,
                 std::uint8_t* codes);

  /// Writes exactly `count` floats.
  void (*decode)(float scale, float zero, const std::uint8_t* codes, std::size_t count, float* out);
};

/// Those of the best instruction set that this processor has.
ZeroPointLoops zeroPointLoops();

}  // namespace quantscope::simd
