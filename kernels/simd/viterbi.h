#pragma once

#include "kernels/families/trellis/tile_search.h"

namespace quantscope::simd {

/// With a survivor in each vector lane.
const TileSearch& vectorTileSearch();

}  // namespace quantscope::simd
