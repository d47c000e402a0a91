#pragma once

#include "kernels/simd/loops.h"

namespace quantscope::simd {

/// Gives each block that is still open its scalingByRule.
using RuleLoop = void (*)(const Codec& codec, const ScaleFrame& frame, const Blocks& blocks,
                          const Extrema* extrema, Scalings& scalings);

/// The loop that is compiled for the codec's form, or else the general one.
RuleLoop ruleLoopFor(const Codec& codec);

}  // namespace quantscope::simd
