#pragma once

#include "kernels/codec/frame.h"
#include "kernels/codec/grid.h"

namespace quantscope {

/// A little-endian number at any alignment.
QS_INLINE std::uint32_t loadNumber(const std::byte* from, int bytes) {
  std::uint32_t bits = static_cast<std::uint32_t>(from[0]);
  if (bytes > 1) bits |= static_cast<std::uint32_t>(from[1]) << 8;
  if (bytes > 2) bits |= static_cast<std::uint32_t>(from[2]) << 16;
  if (bytes > 3) bits |= static_cast<std::uint32_t>(from[3]) << 24;
  return bits;
}

/// What a stored block decodes with. `map` is that of nested scales.
QS_INLINE Step storedStep(const Codec& codec, const Grid& grid, const Cell& cell,
                          const float* map) {
  const auto number = [&](const FieldLocation& location) {
    const std::uint32_t bits =
        loadNumber(location.at(cell.row, cell.blockInRow), scaleBytesOf(codec));
    return codec.bigEndianScale ? swapBytes(bits) : bits;
  };
  ScaleFrame frame{1, 0, map};
  if (grid.factor != nullptr) frame.factor = floatOf(loadNumber(grid.factor, 4));
  if (codec.nested) {
    frame.spread =
        floatOf(loadNumber(grid.groupScales + std::size_t{cell.blockInRow / kNestedGroup} * 4, 4));
  }
  Step step;
  step.scale = scaleIn(codec, frame, number(grid.scales));
  if (codec.hasOffset()) step.offset = scaleValue(codec.scaleType, number(grid.offsets));
  return step;
}

}  // namespace quantscope
