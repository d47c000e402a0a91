#pragma once

#include "kernels/simd/slice.h"

// The FastPath of the lattice family.

namespace quantscope::simd {

ChunkFigures quantizeLatticeSlice(const QuantizeJob& job, const PreparedJob& work, Range blocks,
                                  Measures measures);
void decodeLatticeSlice(const PreparedJob& work, Range blocks, float* chunkValues);
void countLatticeCodes(const DecodeJob& job, Statistics& statistics);

}  // namespace quantscope::simd
