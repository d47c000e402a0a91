#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/codec/codec_of.h"
#include "kernels/codec/search.h"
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

/// What a search measures errors on.
struct SearchInput {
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

/// Candidates and their Moments, laid out with one in each lane.
struct CandidateSet {
  int count;
  Detail detail;
  float origins[kMostCandidates];
  float reciprocals[kMostCandidates];
};

struct CandidateSums {
  float rr[kMostCandidates];
  float rl[kMostCandidates];
  float ll[kMostCandidates];
  float r[kMostCandidates];
  float l[kMostCandidates];

  Moments of(int candidate) const {
    return {rr[candidate], rl[candidate], ll[candidate], r[candidate], l[candidate]};
  }

  void add(const CandidateSums& other) {
    for (int i = 0; i < kMostCandidates; ++i) {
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

  /// Tries every candidate on some weights, in their order.
  void (*evaluate)(const Codec& codec, const SearchTree& tree, const CandidateSet& candidates,
                   const float* weights, const float* importance, std::size_t count,
                   CandidateSums& sums);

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

/// Gives each block that is still open its scalingByRule.
using RuleLoop = void (*)(const Codec& codec, const ScaleFrame& frame, const Blocks& blocks,
                          const Extrema* extrema, Scalings& scalings);

/// The loop that is compiled for the codec's variant, or else the general one.
RuleLoop ruleLoopFor(const Codec& codec);

/// scalingBySearch for one block of any length and any codec, with one candidate in each lane.
using BlockSearch = Scaling (*)(const Loops& loops, const SearchInput& block, std::size_t count,
                                const ScaleFrame& frame, const Extrema& extrema);

/// That of the best instruction set that this processor has.
BlockSearch blockSearch();

}  // namespace quantscope::simd
