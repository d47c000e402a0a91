#pragma once

#include "kernels/schemes/family.h"
#include "kernels/statistics/statistics.h"

// The statistics of any family, from what its bytes decode to.

namespace quantscope {

/// Decodes the items that `chunk` was encoded to, and compares them with it.
ChunkFigures measureEncoded(const FloatChunk& chunk, const ItemWriter& items, Measures measures);

/// Fills in the scales and the use of codes from a chunk's own Layout and all its readings.
void countReadings(const Layout& layout, std::int64_t firstWeight,
                   std::span<const Reading> readings, Statistics& statistics);

}  // namespace quantscope
