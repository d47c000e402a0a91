#pragma once

#include <cstdint>

#include "engine/refine/tensor_refiner.h"

namespace quantscope {

/// Whether each block has a scale of 16 bits or more to itself, and lies within one run of `inputs`
/// weights. Such a block can be multiplied by a factor near one.
bool hasTunableScales(const Layout& layout, std::int64_t inputs);

/// A block, or the whole row of a trellis, whose blocks share the scale of their output.
std::int64_t weightsPerFactor(const Layout& layout);

/// Multiplies what the block decodes to, as nearly as the type of its scale allows.
void multiplyBlock(const Layout& layout, std::int64_t block, float factor, Planes& planes);

/// Statistics::scales of those bytes. It works on the threads of the caller's task arena.
Histogram histogramOfScales(const Layout& layout, const Planes& planes);

}  // namespace quantscope
