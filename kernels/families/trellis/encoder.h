#pragma once

#include "kernels/families/trellis/coded_matrix.h"
#include "kernels/families/trellis/scales.h"
#include "kernels/families/trellis/tile_search.h"

namespace quantscope::trellis {

/// Encodes a chunk without error feedback. Its tiles are independent, so any can be had alone.
class Encoder {
 public:
  /// Chooses the scales. The weights must outlive it.
  Encoder(const Fit& fit, const Chunk& chunk, std::span<const float> weights);

  /// Finds the rings of these tiles, which are numbered within the chunk. All others are zero.
  void search(std::span<const std::int64_t> tiles, const TileSearch& search);

  /// Searches `count` tiles from all over the chunk, and gives every weight an error like theirs.
  std::vector<float> estimate(std::int64_t count, const TileSearch& search);

  const CodedMatrix& coded() const { return coded_; }
  const std::vector<ScaleStatus>& statuses() const { return statuses_; }

 private:
  /// The rotated weights of each tile, by position.
  std::vector<float> valuesOf(std::span<const std::int64_t> tiles) const;

  std::span<const float> weights_;
  CodedMatrix coded_;
  std::vector<ScaleStatus> statuses_;
};

}  // namespace quantscope::trellis
