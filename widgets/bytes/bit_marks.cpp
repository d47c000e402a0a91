#include "widgets/bytes/bit_marks.h"

#include <algorithm>

#include "engine/inspect/shared_codes.h"
#include "widgets/common/theme.h"

namespace quantscope {
namespace {

bool holdsBit(const std::vector<BitRun>& runs, int plane, std::int64_t bit) {
  return std::ranges::any_of(runs, [&](const BitRun& run) {
    return run.plane == plane && Range{run.firstBit, run.firstBit + run.width}.contains(bit);
  });
}

}  // namespace

bool BitMarks::isLit(int plane, std::int64_t bit) const { return holdsBit(lit, plane, bit); }

bool BitMarks::isHovered(const StoredBit& owner) const {
  return hovered && owner.field >= 0 && owner.field == hovered->field &&
         owner.weights == hovered->weights && owner.item == hovered->item;
}

QColor BitMarks::colorOf(int plane, std::int64_t bit, const StoredBit& owner,
                         std::int64_t shade) const {
  const QColor color = fieldColor(owner.field);
  if (isLit(plane, bit)) return color;
  if (isHovered(owner) || holdsBit(earlier, plane, bit)) return withOpacity(color, 0.6F);
  return withOpacity(color, shade % 2 == 0 ? 0.14F : 0.26F);
}

std::int64_t weightFor(const Layout& layout, const BitOwner& owner, std::int64_t current) {
  if (owner.weights.empty()) return layout.weightsOf(owner.block).end - 1;
  if (hasDigits(layout.scheme()) &&
      std::ranges::count(weightsOfDigits(owner.weights.begin), current) > 0) {
    return current;
  }
  return appliesTo(layout, owner, current) ? current : owner.weights.begin;
}

}  // namespace quantscope
