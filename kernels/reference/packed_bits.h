#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/schemes/records.h"

namespace quantscope {

// The reference moves one bit at a time, to where the Layout says. So whenever a fast packer agrees
// with it, the byte view and the documented layout are right too.

/// Sets the bits of one item, in planes that start out zero.
inline void putItem(const Layout& layout, std::span<std::byte* const> planes, const Field& field,
                    std::int64_t block, std::int64_t item, std::uint32_t value) {
  for (const Part& part : field.parts) {
    if (!part.items.contains(item)) continue;
    const Range record = layout.recordsOf(part.plane, {block, block + 1});
    const std::int64_t first = 8 * record.begin + bitOf(part, item);
    for (int i = 0; i < part.width; ++i) {
      const std::int64_t bit = first + i;
      planes[part.plane][bit / 8] |= std::byte(((value >> (part.shift + i)) & 1U) << (bit % 8));
    }
  }
}

inline std::uint32_t getItem(const Layout& layout, std::span<const std::byte* const> planes,
                             const Field& field, std::int64_t block, std::int64_t item) {
  std::uint32_t value = 0;
  for (const Part& part : field.parts) {
    if (!part.items.contains(item)) continue;
    const Range record = layout.recordsOf(part.plane, {block, block + 1});
    const std::int64_t first = 8 * record.begin + bitOf(part, item);
    for (int i = 0; i < part.width; ++i) {
      const std::int64_t bit = first + i;
      const auto byte = std::to_integer<std::uint32_t>(planes[part.plane][bit / 8]);
      value |= ((byte >> (bit % 8)) & 1U) << (part.shift + i);
    }
  }
  return value;
}

}  // namespace quantscope
