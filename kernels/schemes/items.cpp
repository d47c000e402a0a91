#include "kernels/schemes/items.h"

namespace quantscope {
namespace {

/// Calls `visit(plane, byte, bit of the byte, bit of the item)` for each bit of an item.
template <typename Visit>
void forEachBit(const Layout& layout, Role role, std::int64_t block, std::int64_t item,
                const Visit& visit) {
  const Field* field = layout.fieldWith(role);
  if (field == nullptr) return;
  for (const Part& part : field->parts) {
    if (!part.items.contains(item)) continue;
    const std::int64_t first = 8 * layout.recordOf(part.plane, block).begin + part.bitOf(item);
    for (int i = 0; i < part.width; ++i) {
      visit(part.plane, (first + i) / 8, (first + i) % 8, part.shift + i);
    }
  }
}

}  // namespace

std::uint32_t ItemReader::get(Role role, std::int64_t block, std::int64_t item) const {
  std::uint32_t value = 0;
  forEachBit(layout, role, block, item, [&](int plane, auto byte, auto bit, int shift) {
    value |= (std::to_integer<std::uint32_t>(planes[plane][byte]) >> bit & 1U) << shift;
  });
  return value;
}

ItemWriter::ItemWriter(const Layout& chunkLayout) : layout(chunkLayout) {
  for (const Plane& plane : layout.planes()) {
    planes.push_back(bytes_.emplace_back(plane.bytes).data());
  }
}

void ItemWriter::put(Role role, std::int64_t block, std::int64_t item, std::uint32_t value) {
  forEachBit(layout, role, block, item, [&](int plane, auto byte, auto bit, int shift) {
    planes[plane][byte] |= static_cast<std::byte>((value >> shift & 1U) << bit);
  });
}

}  // namespace quantscope
