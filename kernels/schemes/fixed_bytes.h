#pragma once

#include <span>
#include <vector>

#include "kernels/backend.h"

namespace quantscope {

/// What a plane must hold before the blocks' records are written into it.
struct FixedBytes {
  int plane = 0;
  std::span<const std::byte> content;  ///< Within the Fit. Empty for all zeros.
};

std::vector<FixedBytes> fixedBytesOf(const Layout& chunkLayout, const Fit& fit);

}  // namespace quantscope
