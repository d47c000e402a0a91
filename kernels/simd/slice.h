#pragma once

#include "kernels/backend.h"
#include "kernels/codec/grid.h"
#include "kernels/families/super_blocks/super_blocks.h"
#include "kernels/simd/loops.h"

namespace quantscope::simd {

/// What a job's slices share.
struct PreparedJob {
  /// Also writes what the planes hold beside the blocks' records.
  explicit PreparedJob(const QuantizeJob& job);
  explicit PreparedJob(const DecodeJob& job);

  Codec codec;
  const SuperFormat* super;
  Codebook book;
  SearchTree tree;
  LevelTable levels = {};  ///< For decoding.
  Grid grid;
  int codeCount = 0;
  int kind = 0;  ///< Of the SchemeType, for decoding.
};

/// The vector code for one family. Under nested scales, a slice's blocks start a group.
struct FastPath {
  const SchemeFamily* family;
  ChunkFigures (*quantize)(const QuantizeJob& job, const PreparedJob& work, Range blocks,
                           Measures measures);
  void (*decode)(const PreparedJob& work, Range blocks, float* chunkValues);
  void (*countStored)(const DecodeJob& job, Statistics& statistics);  ///< Null for a cast.
};

/// Null where the scheme's family has none.
const FastPath* fastPathOf(const Scheme& scheme);

Profile profileSlice(const Weights& weights);
ChunkFigures castSlice(const QuantizeJob&, const PreparedJob&, Range, Measures);
ChunkFigures quantizeBlockSlice(const QuantizeJob&, const PreparedJob&, Range, Measures);
ChunkFigures quantizeSuperBlockSlice(const QuantizeJob&, const PreparedJob&, Range, Measures);

}  // namespace quantscope::simd
