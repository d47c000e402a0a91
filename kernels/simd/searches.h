#pragma once

#include "kernels/simd/loops.h"

namespace quantscope::simd {

/// scalingBySearch for one block of any length and any codec, with one probe in each lane.
using BlockSearch = Scaling (*)(const Loops& loops, const Evidence& block, std::size_t count,
                                const ScaleFrame& frame, const Extrema& extrema);

/// That of the best instruction set that this processor has.
BlockSearch blockSearch();

}  // namespace quantscope::simd
