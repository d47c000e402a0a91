#pragma once

#include "kernels/backend.h"
#include "kernels/codec/grid.h"
#include "kernels/simd/loops.h"

namespace quantscope::simd {

// A slice is the part of a job that one thread does at a go.

/// Weights that are handled together, few enough to stay in the first-level cache.
constexpr int kRunSize = 2048;

/// A job in the form that its slices share.
struct Work {
  Work(const Scheme& scheme, Matrix matrix, std::span<const std::byte* const> planes);

  Codec codec;
  Codebook book;
  SearchTree tree;
  LevelTable levels;
  Grid grid;
  int codeCount = 0;
};

Profile profileSlice(const Weights& weights);

/// Gives empty statistics unless it `measures`.
Statistics quantizeSlice(const QuantizeJob& job, const Work& work, Range blocks, bool measures);

void decodeSlice(const Work& work, Range blocks, float* chunkValues);

}  // namespace quantscope::simd
