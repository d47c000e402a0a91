#pragma once

#include <array>

#include "kernels/families/trellis/tile.h"
#include "kernels/schemes/family.h"

namespace quantscope {

/// ExLlamaV3's EXL3. With H the Hadamard matrix of 128 repeated down a diagonal, and Q the values
/// of the tiles of tile.h, the weights' transpose is diag(suh) · H · Q · H · diag(svh).
///
/// Q has a place for each weight, and Layout and Reading::code speak of that place. What a weight
/// decodes to depends on all the 128 × 128 places around it.
extern const SchemeFamily kTrellises;

inline bool isTrellis(const Scheme& scheme) { return scheme.type->functions == &kTrellises; }

namespace trellis {

/// The planes.
constexpr int kRings = 0;
constexpr int kInputScales = 1;
constexpr int kOutputScales = 2;
constexpr int kMultiplier = 3;

inline Matrix paddedOf(Matrix matrix) {
  return {roundUp(matrix.rows, kRotation), roundUp(matrix.columns, kRotation)};
}

/// Which ring of a padded matrix has this place. The tiles run down the rows first.
inline std::int64_t tileOf(Matrix padded, std::int64_t row, std::int64_t column) {
  return column / kSide * (padded.rows / kSide) + row / kSide;
}

BlockRecords records(const Scheme& scheme, std::int64_t blockSize);

/// "mul1", "mcg" or "3inst". Empty for any other multiplier.
std::string_view codebookNamed(std::uint32_t multiplier);

/// One position of a ring. Its row and column count from the tile's corner.
struct Step {
  std::uint32_t state = 0;  ///< Its lowest K bits are the position's own.
  float value = 0;
  int row = 0;
  int column = 0;
};

/// All that a view can show of one tile.
struct TileReading {
  int bits = 0;
  std::string_view codebook;
  std::vector<std::uint32_t> ring;
  std::array<Step, kPositions> steps;
  int position = 0;  ///< Of the weight that was asked for, whose scales these are.
  float inputScale = 0;
  float outputScale = 0;

  /// Bit `index` of the ring, which may be negative. A state is the 16 below (position + 1)·K.
  bool bitAt(int index) const {
    const int stored = storedBitOf((index + kPositions * bits) % (kPositions * bits));
    return (ring[stored / 32] >> stored % 32 & 1U) != 0;
  }
};

/// The tile that holds the place of `weight`, which is counted from the start of the chunk.
TileReading readTile(const ItemReader& items, std::int64_t weight);

}  // namespace trellis
}  // namespace quantscope
