#pragma once

#include <span>

#include "kernels/codec/grid.h"
#include "kernels/schemes/layout.h"

namespace quantscope {

/// `planes` may be empty. Under a tensor-wide scale, blocks are pieces of `pieceSize` weights,
/// which is a multiple of 32. Throws std::length_error for a chunk that is too large.
Grid gridOf(const Layout& chunkLayout, std::span<const std::byte* const> planes, int pieceSize);

}  // namespace quantscope
