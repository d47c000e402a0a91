#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/codec/scale_rules.h"
#include "kernels/floats.h"
#include "kernels/schemes/codec_of.h"

namespace quantscope::simd {

/// The loops work in whole vectors, so their scratch arrays need this many elements to spare.
constexpr std::size_t kSlack = 64;

/// A Codebook's thresholds in the order of a binary search: round r looks at 2^r of them, from
/// `thresholds[2^r]` on, so a vector can fetch them with one shuffle.
struct SearchTree {
  float thresholds[Codebook::kCapacity + kSlack] = {};
  float levels[Codebook::kCapacity + kSlack] = {};

  SearchTree(const Codebook& book, int bits);
};

/// Consecutive blocks, widened. The last may be short.
struct Blocks {
  const float* weights = nullptr;
  std::size_t count = 0;  ///< Of weights.
  std::size_t blockSize = 0;
};

struct Sums {
  float errorSquares = 0;
  float decodedSquares = 0;
  float products = 0;
  float maxError = 0;
  float maxWeight = 0;
};

/// The vector loops of one instruction set.
struct Loops {
  const char* name;
  std::size_t lanes;

  /// Writes exactly `weights.count` floats.
  void (*widen)(const Weights& weights, float* out);

  /// One Extrema for each block.
  void (*findExtrema)(const Blocks& blocks, Extrema* out);

  /// Σw² in double precision.
  double (*sumSquares)(const float* weights, std::size_t count);

  /// Chooses the codes, with one Scaling for each block, and says what they decode to.
  void (*chooseCodes)(const Codec& codec, const SearchTree& tree, const Blocks& blocks,
                      const Scaling* scalings, std::uint8_t* codes, float* decoded);

  /// Also gives each error's histogram key. The sums are floats: keep `count` small.
  Sums (*measure)(const float* weights, const float* decoded, std::size_t count,
                  std::uint32_t* errorKeys);

  /// Writes exactly `count` floats.
  void (*decode)(const Codec& codec, const LevelTable& levels, const Step& step,
                 const std::uint8_t* codes, std::size_t count, float* out);
};

/// Those of the best instruction set that this processor has.
const Loops& loops();

}  // namespace quantscope::simd
