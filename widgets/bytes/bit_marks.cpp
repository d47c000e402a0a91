#include "widgets/bytes/bit_marks.h"

#include <algorithm>

#include "widgets/common/theme.h"

namespace quantscope {

bool BitMarks::isLit(int plane, std::int64_t bit) const {
  return std::any_of(lit.begin(), lit.end(), [&](const BitRun& run) {
    return run.plane == plane && Range{run.firstBit, run.firstBit + run.width}.contains(bit);
  });
}

bool BitMarks::isHovered(const StoredBit& owner) const {
  return hovered && owner.field >= 0 && owner.field == hovered->field &&
         owner.weights == hovered->weights && owner.item == hovered->item;
}

QColor BitMarks::colorOf(int plane, std::int64_t bit, const StoredBit& owner,
                         std::int64_t shade) const {
  const QColor color = fieldColor(owner.field);
  if (isLit(plane, bit)) return color;
  if (isHovered(owner)) return withOpacity(color, 0.6F);
  return withOpacity(color, shade % 2 == 0 ? 0.14F : 0.26F);
}

std::int64_t weightFor(const Layout& layout, const BitOwner& owner, std::int64_t current) {
  if (owner.weights.empty()) return layout.weightsOf(owner.block).end - 1;
  return appliesTo(layout, owner, current) ? current : owner.weights.begin;
}

}  // namespace quantscope
