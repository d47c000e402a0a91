#pragma once

#include "kernels/codec/codec.h"
#include "kernels/codec/grid.h"
#include "kernels/codec/scale_types.h"
#include "kernels/floats.h"

namespace quantscope {

QS_INLINE float weightAt(const void* data, FloatType type, std::int64_t index) {
  if (type == FloatType::F32) return static_cast<const float*>(data)[index];
  const std::uint16_t bits = static_cast<const std::uint16_t*>(data)[index];
  return type == FloatType::F16 ? halfToFloat(bits) : bfloatToFloat(bits);
}

/// A little-endian number at any alignment.
QS_INLINE std::uint32_t loadNumber(const std::byte* from, int bytes) {
  std::uint32_t bits = static_cast<std::uint32_t>(from[0]);
  if (bytes > 1) bits |= static_cast<std::uint32_t>(from[1]) << 8;
  if (bytes > 2) bits |= static_cast<std::uint32_t>(from[2]) << 16;
  if (bytes > 3) bits |= static_cast<std::uint32_t>(from[3]) << 24;
  return bits;
}

/// What a stored block decodes with.
QS_INLINE Step storedStep(const Codec& codec, const Grid& grid, const Cell& cell) {
  const auto number = [&](const Place& place) {
    return scaleValue(codec.scaleType,
                      loadNumber(place.at(cell.row, cell.blockInRow), bytesOf(codec.scaleType)));
  };
  Step step;
  step.scale = number(grid.scales);
  if (codec.hasOffset()) step.offset = number(grid.offsets);
  return step;
}

}  // namespace quantscope
