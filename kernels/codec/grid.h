#pragma once

#include <cstddef>

#include "kernels/codec/bits.h"

namespace quantscope {

/// Where one field of every block starts. Null where it is not stored.
struct Place {
  std::byte* first = nullptr;
  std::int64_t rowBytes = 0;
  std::int64_t recordBytes = 0;

  QS_INLINE std::byte* at(std::uint32_t row, std::uint32_t blockInRow) const {
    return first + row * rowBytes + blockInRow * recordBytes;
  }
};

/// One block of a Grid.
struct Cell {
  std::uint32_t row = 0;
  std::uint32_t blockInRow = 0;
  std::uint32_t firstWeight = 0;
  std::uint32_t size = 0;
};

/// A chunk's Layout reduced to plain numbers, for the inner loops.
struct Grid {
  std::uint32_t rows = 0;
  std::uint32_t columns = 0;
  std::uint32_t blockSize = 1;
  std::uint32_t blocksPerRow = 0;
  /// The blocks are only pieces of work: they all have the tensor's one scale.
  bool sharesScale = false;
  Place codes;
  Place scales;
  Place offsets;

  QS_INLINE std::uint32_t blockCount() const { return rows * blocksPerRow; }

  QS_INLINE Cell cell(std::uint32_t block) const {
    const std::uint32_t row = rows == 1 ? 0 : block / blocksPerRow;
    const std::uint32_t blockInRow = block - row * blocksPerRow;
    const std::uint32_t column = blockInRow * blockSize;
    const std::uint32_t rest = columns - column;
    return {row, blockInRow, row * columns + column, rest < blockSize ? rest : blockSize};
  }
};

}  // namespace quantscope
