#pragma once

#include "kernels/backend.h"
#include "kernels/codec/grid.h"
#include "kernels/simd/loops.h"

namespace quantscope::simd {

// A slice is the part of a job that one thread does at a go. Under nested scales it starts a group.

/// A job in the form that its slices share.
struct Work {
  /// Also writes what the planes hold beside the blocks' records.
  explicit Work(const QuantizeJob& job);
  explicit Work(const DecodeJob& job);

  Codec codec;
  const SuperFormat* super;
  Codebook book;
  SearchTree tree;
  LevelTable levels = {};  ///< For decoding.
  Grid grid;
  int codeCount = 0;
};

enum class Measures { Nothing, Statistics, BlockMaxima, Error };

struct Findings {
  Statistics statistics;
  ExactSum sum;

  void merge(const Findings& other) {
    statistics.merge(other.statistics);
    sum.add(other.sum);
  }
};

Profile profileSlice(const Weights& weights);
Findings quantizeSlice(const QuantizeJob& job, const Work& work, Range blocks, Measures measures);
void decodeSlice(const Work& work, Range blocks, float* chunkValues);

}  // namespace quantscope::simd
