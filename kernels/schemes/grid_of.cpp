#include "kernels/schemes/grid_of.h"

#include <limits>
#include <stdexcept>

namespace quantscope {
namespace {

Place placeOf(const Layout& layout, std::span<const std::byte* const> planes, Role role) {
  for (const Field& field : layout.fields()) {
    if (field.role != role || planes.empty()) continue;
    const int index = field.parts.front().plane;
    const Plane& plane = layout.planes()[index];
    // One Grid serves both directions; decoding never writes through it.
    return {const_cast<std::byte*>(planes[index]), plane.rowBytes, plane.recordBytes};
  }
  return {};
}

}  // namespace

Grid gridOf(const Layout& chunkLayout, std::span<const std::byte* const> planes, int pieceSize) {
  Matrix matrix = chunkLayout.matrix();
  if (matrix.size() > std::numeric_limits<std::int32_t>::max()) {
    throw std::length_error("a block of 2^31 weights or more cannot be quantized");
  }
  Grid grid{.codes = placeOf(chunkLayout, planes, Role::Code),
            .scales = placeOf(chunkLayout, planes, Role::Scale),
            .offsets = placeOf(chunkLayout, planes, Role::Offset)};
  std::int64_t blockSize = chunkLayout.blockSize();
  if (chunkLayout.scheme().grouping == Grouping::Tensor) {
    blockSize = pieceSize;
    grid.sharesScale = true;
    grid.codes.recordBytes = blockSize * chunkLayout.scheme().type->bits / 8;
    grid.scales.recordBytes = grid.offsets.recordBytes = 0;
  }
  // Rows without a short last block join into one, which saves a division for every block.
  if (matrix.size() == 0 || matrix.columns % blockSize == 0) matrix = {1, matrix.size()};
  grid.rows = static_cast<std::uint32_t>(matrix.rows);
  grid.columns = static_cast<std::uint32_t>(matrix.columns);
  grid.blockSize = static_cast<std::uint32_t>(blockSize);
  grid.blocksPerRow = static_cast<std::uint32_t>(ceilDiv(matrix.columns, blockSize));
  return grid;
}

}  // namespace quantscope
