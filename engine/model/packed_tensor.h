#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "engine/model/contents.h"

namespace quantscope {

/// A tensor whose values are decoded from `planes` as they are read. `info.packed` is set, and each
/// plane has the size that its Layout gives.
StoredTensor makePackedTensor(TensorInfo info, std::vector<Extent> planes);

/// Reads a chunk's part of each plane into `bytes`, and points at them as a DecodeJob needs.
std::vector<const std::byte*> readChunk(const Layout& layout, std::span<const Extent> planes,
                                        const Chunk& chunk,
                                        std::vector<std::vector<std::byte>>& bytes);

}  // namespace quantscope
