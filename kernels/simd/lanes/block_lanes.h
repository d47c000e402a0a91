#pragma once

#include "kernels/families/super_blocks/search.h"
#include "kernels/simd/loops.h"
#include "kernels/simd/scalings.h"

// The scalar rules and searches with one block in each lane of a vector, so that even
// the work that is done once for a block is shared by up to 16. Each lane does the operations of
// its original in their order, and the tests hold the two to the same bytes.

namespace quantscope::simd {

/// All arrays reach to the end of a whole run, whatever they hold there.
struct BlockLanes {
  /// Gives `count` blocks their scalingByRule. It leaves open those that would take one of its
  /// rare turns, such as a block of zeros, and all unless the codec `hasPlainScales`.
  /// True if it left none open.
  bool (*applyRule)(const Codec& codec, const Extrema* extrema, std::size_t count,
                    Scalings& scalings);

  /// Takes `count` whole blocks from their rule's Scaling to scalingBySearch. The codec
  /// `hasPlainScales`, and the blocks `fitLanes`.
  void (*searchBlocks)(const SearchInput& run, std::size_t blockSize, const Extrema* extrema,
                       std::size_t count, Scalings& scalings);

  /// searchSuperBlock for `count` of them. There is an Extrema for each group.
  void (*searchSuperBlocks)(const SearchInput& run, const SuperFormat& format,
                            const Extrema* extrema, std::size_t count, SuperChoice* choices);
};

const BlockLanes& blockLanes();

/// Whether a block's scale stands for itself, in a type that the lanes can round to.
inline bool hasPlainScales(const Codec& codec) {
  return !codec.nested && codec.rule != ScaleRule::Exponent && codec.scaleType != ScaleType::E4M3;
}

/// Longer blocks have enough weights to hide what a search does between its evaluations.
constexpr std::size_t kLongestInLanes = 32;

inline bool fitLanes(std::size_t blockSize) { return kLongestInLanes % blockSize == 0; }

}  // namespace quantscope::simd
