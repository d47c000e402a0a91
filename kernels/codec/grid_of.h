#pragma once

#include <span>
#include <vector>

#include "kernels/codec/grid.h"
#include "kernels/schemes/family.h"

namespace quantscope {

/// `planes` may be empty. Under a tensor-wide scale, blocks are pieces of `pieceSize` weights,
/// which is a multiple of 32. Throws std::length_error for a chunk that is too large.
Grid gridOf(const Layout& chunkLayout, std::span<const std::byte* const> planes, int pieceSize);

/// What a plane must hold before the blocks' records are written into it.
struct FixedBytes {
  int plane = 0;
  std::span<const std::byte> content;  ///< Within the Fit. Empty for all zeros.
};

std::vector<FixedBytes> fixedBytesOf(const Layout& chunkLayout, const Fit& fit);

}  // namespace quantscope
