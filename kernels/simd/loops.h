#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/floats.h"
#include "kernels/schemes/codec_of.h"
#include "kernels/simd/scalings.h"

namespace quantscope::simd {

/// Weights that are handled together, few enough to stay in the first-level cache.
constexpr int kRunSize = 2048;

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

/// What a search judges by.
struct Evidence {
  const Codec& codec;
  const SearchTree& tree;
  const float* weights;
  const float* importances;
  bool weighted;  ///< Or else every importance is 1.
};

struct Sums {
  float errorSquares = 0;
  float decodedSquares = 0;
  float products = 0;
  float maxError = 0;
  float maxWeight = 0;
};

/// The Probes of one sweep and their Moments, laid out with one in each lane.
struct Sweep {
  int count;
  Detail detail;
  float origins[kMostProbes];
  float reciprocals[kMostProbes];
};

struct SweepSums {
  float rr[kMostProbes];
  float rl[kMostProbes];
  float ll[kMostProbes];
  float r[kMostProbes];
  float l[kMostProbes];

  Moments of(int probe) const { return {rr[probe], rl[probe], ll[probe], r[probe], l[probe]}; }

  void add(const SweepSums& other) {
    for (int i = 0; i < kMostProbes; ++i) {
      rr[i] += other.rr[i];
      rl[i] += other.rl[i];
      ll[i] += other.ll[i];
      r[i] += other.r[i];
      l[i] += other.l[i];
    }
  }
};

constexpr int kFewRanks = 16;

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

  /// Chooses the ranks, with one Scaling for each block, and says what they decode to unless
  /// `decoded` is null.
  void (*chooseRanks)(const Codec& codec, const SearchTree& tree, const Blocks& blocks,
                      const Scalings& scalings, std::uint8_t* ranks, float* decoded);

  /// Rounds to a 16-bit type, and returns how many weights lay beyond its range.
  std::int64_t (*cast)(ScaleType type, const float* weights, std::size_t count, std::uint16_t* bits,
                       float* decoded);

  /// Tries every probe on some weights, in their order.
  void (*sweep)(const Codec& codec, const SearchTree& tree, const Sweep& probes,
                const float* weights, const float* importance, std::size_t count, SweepSums& sums);

  /// Also gives each error's histogram key. The sums are floats: keep `count` small.
  Sums (*measure)(const float* weights, const float* decoded, std::size_t count,
                  std::uint32_t* errorKeys);

  /// Adds how often each rank occurs. All are below kFewRanks.
  void (*countFewRanks)(const std::uint8_t* ranks, std::size_t count, std::uint32_t* counts);

  /// Writes exactly `count` floats.
  void (*decode)(const Codec& codec, const LevelTable& levels, const Step& step,
                 const std::uint8_t* codes, std::size_t count, float* out);
};

/// Those of the best instruction set that this processor has.
const Loops& loops();

}  // namespace quantscope::simd
