#pragma once

#include "kernels/schemes/layout.h"

namespace quantscope {

/// Where a family's bits lie, if its planes do not hold a record for each block, row after row.
/// Most members answer for those of Layout that have their names.
class Placement {
 public:
  virtual ~Placement() = default;

  /// Why a matrix should get the scheme's fallback, or nothing.
  virtual std::string misfit(const Scheme& scheme, Matrix matrix) const = 0;

  virtual std::int64_t planeBytes(const Layout& layout, int plane) const = 0;
  virtual Range recordOf(const Layout& layout, int plane, std::int64_t block) const = 0;
  virtual std::vector<BitRun> bitsOf(const Layout& layout, std::int64_t weight) const = 0;
  virtual BitOwner ownerOf(const Layout& layout, int plane, std::int64_t bit) const = 0;

  // These two are not asked about a tensor-wide plane.
  virtual std::vector<Range> piecesOf(const Layout& layout, int plane,
                                      const Chunk& chunk) const = 0;

  /// The rows that `bytes` are made from, in ascending runs that share no chunk.
  virtual std::vector<Range> rowsHolding(const Layout& layout, int plane, Range bytes) const = 0;
};

}  // namespace quantscope
