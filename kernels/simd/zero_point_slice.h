#pragma once

#include "kernels/simd/slice.h"

/// The FastPath of uintN.
namespace quantscope::simd {

ChunkFigures quantizeZeroPointSlice(const QuantizeJob& job, const PreparedJob& work, Range blocks,
                                    Measures measures);
void decodeZeroPointSlice(const PreparedJob& work, Range blocks, float* chunkValues);
void countZeroPointCodes(const DecodeJob& job, Statistics& statistics);

}  // namespace quantscope::simd
