#include "kernels/codec/grid_of.h"

#include <algorithm>
#include <bit>
#include <stdexcept>

namespace quantscope {
namespace {

std::uint32_t narrowed(std::int64_t value, std::int64_t largest = UINT32_MAX) {
  if (value > largest) throw std::length_error("a chunk is too large to be quantized at once");
  return static_cast<std::uint32_t>(value);
}

/// The weights of one of the Grid's blocks. NVFP4's record holds four.
std::int64_t gridBlockSizeOf(const Layout& layout) {
  const bool several = layout.scheme().type->format.packing == Packing::ShortNibbles;
  return several ? layout.fieldWith(Role::Scale)->weightsPerItem : layout.blockSize();
}

FieldLocation locationOf(const Layout& layout, std::span<const std::byte* const> planes, Role role,
                         std::int64_t pieceSize) {
  const Field* field = layout.fieldWith(role);
  if (field == nullptr || planes.empty()) return {};
  const int index = field->parts.front().plane;
  const Plane& plane = layout.planes()[index];
  std::int64_t firstBit = field->parts.front().firstBit;
  for (const Part& part : field->parts) firstBit = std::min(firstBit, part.firstBit);
  // A super-block's record is written and read as a whole.
  if (layout.scheme().type->format.packing == Packing::Runs) firstBit = 0;

  // One Grid serves both directions; decoding never writes through it.
  FieldLocation location{const_cast<std::byte*>(planes[index]) + firstBit / 8};
  if (plane.tensorWide) return location;
  const bool shared = layout.scheme().grouping == Grouping::Tensor;
  const bool tiled = layout.scheme().has(Flag::Tiled);
  const std::int64_t record = shared ? pieceSize * field->bits / 8 : plane.recordBytes;
  location.recordBytes = narrowed(record);
  location.setBytes = narrowed(2 * record * (tiled ? layout.matrix().rows : 1));
  if (layout.matrix().rows > 1) location.rowBytes = narrowed(tiled ? 2 * record : plane.rowBytes);
  location.rowShift = std::countr_zero(static_cast<unsigned>(plane.rowsPerRecord));
  if (const std::int64_t size = gridBlockSizeOf(layout); size != layout.blockSize()) {
    location.recordBytes = narrowed(size / field->weightsPerItem * field->bits / 8);
    location.setBytes = narrowed(record);
    location.setShift = std::countr_zero(narrowed(layout.blockSize() / size));
  }
  return location;
}

}  // namespace

Grid gridOf(const Layout& chunkLayout, std::span<const std::byte* const> planes, int pieceSize) {
  const Scheme& scheme = chunkLayout.scheme();
  const auto location = [&](Role role) { return locationOf(chunkLayout, planes, role, pieceSize); };
  Grid grid{.sharesScale = scheme.grouping == Grouping::Tensor,
            .codes = location(Role::Code),
            .scales = location(Role::Scale),
            .offsets = location(Role::Offset),
            .groupScales = location(Role::GroupScale).first,
            .factor = location(Role::TensorFactor).first,
            .levels = location(Role::Level).first};
  const std::int64_t blockSize = grid.sharesScale ? pieceSize : gridBlockSizeOf(chunkLayout);
  if (scheme.grouping == Grouping::Tile) grid.bandShift = std::countr_zero(unsigned{kTileSize});

  // Rows without a short last block join into one, which saves a division for every block.
  Matrix matrix = chunkLayout.matrix();
  const bool rowsMatter = grid.bandShift != 0 || scheme.has(Flag::Tiled);
  if (narrowed(matrix.size(), INT32_MAX) == 0 || (matrix.columns % blockSize == 0 && !rowsMatter)) {
    matrix = {1, matrix.size()};
  }
  grid.rows = narrowed(matrix.rows);
  grid.columns = narrowed(matrix.columns);
  // A block that is longer than its row would only size the work for weights that do not exist.
  const bool cut = !grid.sharesScale && !rowsMatter && matrix.columns > 0;
  grid.blockSize = narrowed(cut ? std::min(blockSize, matrix.columns) : blockSize);
  grid.blocksPerRow = narrowed(ceilDiv(matrix.columns, blockSize));
  return grid;
}

std::vector<FixedBytes> fixedBytesOf(const Layout& chunkLayout, const Fit& fit) {
  std::vector<FixedBytes> fixed;
  if (chunkLayout.matrix().size() == 0) return fixed;
  const bool padsTiles = fit.scheme.has(Flag::Tiled) && chunkLayout.blocksPerRow() % 2 == 1;
  for (const Field& field : chunkLayout.fields()) {
    const int plane = field.parts.front().plane;
    if (field.role == Role::TensorFactor) {
      fixed.push_back({plane, std::as_bytes(std::span(&fit.factor, 1))});
    } else if (field.role == Role::Level) {
      fixed.push_back({plane, std::as_bytes(std::span(fit.levels))});
    } else if (padsTiles) {
      fixed.push_back({plane});
    }
  }
  return fixed;
}

}  // namespace quantscope
