#pragma once

#include "kernels/simd/loops.h"

namespace quantscope::simd {

/// What a search judges by.
struct Evidence {
  const Loops& loops;
  const Codec& codec;
  const SearchTree& tree;
  const float* weights;
  const float* importances;
};

/// The searches of kernels/codec, compiled for one instruction set.
struct Searches {
  Scaling (*scaling)(const Evidence& block, std::size_t count, const ScaleFrame& frame,
                     const Extrema& extrema);

  /// There is an Extrema for each group.
  SuperChoice (*superBlock)(const Evidence& block, const SuperFormat& format,
                            const Extrema* extrema);
};

const Searches& searches();

}  // namespace quantscope::simd
