#pragma once

#include <cstddef>

#include "kernels/numbers/bits.h"

namespace quantscope {

/// Where one field of every block starts. Null where it is not stored.
struct FieldLocation {
  std::byte* first = nullptr;
  std::uint32_t rowBytes = 0;
  std::uint32_t recordBytes = 0;
  std::uint32_t setBytes = 0;  ///< From a set of blocks to the next; tiles put those far apart.
  std::uint32_t setShift = 1;  ///< The 2^setShift blocks of a set lie `recordBytes` apart.
  std::uint32_t rowShift = 0;  ///< 2^rowShift rows share their records.

  QS_INLINE std::byte* at(std::uint32_t row, std::uint32_t blockInRow) const {
    return first + (std::uint64_t{row >> rowShift} * rowBytes +
                    std::uint64_t{blockInRow >> setShift} * setBytes +
                    std::uint64_t{blockInRow & ((1U << setShift) - 1)} * recordBytes);
  }
};

/// One block of a Grid.
struct Cell {
  std::uint32_t row = 0;
  std::uint32_t blockInRow = 0;
  std::uint32_t firstWeight = 0;
  std::uint32_t size = 0;  ///< Within one row.
};

/// A chunk's Layout reduced to plain numbers, for the inner loops.
struct Grid {
  std::uint32_t rows = 0;
  std::uint32_t columns = 0;
  std::uint32_t blockSize = 1;
  std::uint32_t blocksPerRow = 0;
  std::uint32_t bandShift = 0;  ///< A block reaches over 2^bandShift rows: a tile.
  /// The blocks are only pieces of work: they all have the tensor's one scale.
  bool sharesScale = false;
  FieldLocation codes;
  FieldLocation scales;
  FieldLocation offsets;
  std::byte* groupScales = nullptr;
  std::byte* factor = nullptr;
  std::byte* levels = nullptr;

  QS_INLINE std::uint32_t blockCount() const {
    return ((rows + (1U << bandShift) - 1) >> bandShift) * blocksPerRow;
  }

  QS_INLINE Cell cell(std::uint32_t block) const {
    const std::uint32_t band = rows == 1 ? 0 : block / blocksPerRow;
    const std::uint32_t blockInRow = block - band * blocksPerRow;
    const std::uint32_t column = blockInRow * blockSize;
    const std::uint32_t rest = columns - column;
    const std::uint32_t row = band << bandShift;
    return {row, blockInRow, row * columns + column, rest < blockSize ? rest : blockSize};
  }

  /// The rows that a block really has.
  QS_INLINE std::uint32_t heightOf(const Cell& cell) const {
    return rows - cell.row < 1U << bandShift ? rows - cell.row : 1U << bandShift;
  }
};

/// Nested scales are scaled in groups of this many.
constexpr std::uint32_t kNestedGroup = 256;

}  // namespace quantscope
