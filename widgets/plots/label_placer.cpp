#include "widgets/plots/label_placer.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace quantscope {
namespace {

constexpr double kBeside = 7;
constexpr double kDistances[] = {kBeside, 20, 34, 50, 70};

/// In degrees from the right, the most readable first.
constexpr double kAngles[] = {0, 45, 20, 70, 180, 225, 200, 250, 90, 270, -25, 135};

bool crosses(const QLineF& line, const QRectF& box) {
  const QLineF diagonals[] = {{box.topLeft(), box.bottomRight()},
                              {box.bottomLeft(), box.topRight()}};
  return box.contains(line.p2()) || std::ranges::any_of(diagonals, [&](const QLineF& diagonal) {
           return line.intersects(diagonal) == QLineF::BoundedIntersection;
         });
}

/// The box that begins where `ray` ends, and lies beyond it.
QRectF boxAtEndOf(const QLineF& ray, QSizeF size) {
  const bool upright = std::abs(ray.dx()) < 1;
  const double left = upright ? -size.width() / 2 : ray.dx() > 0 ? 0 : -size.width();
  const double top = size.height() * (ray.dy() / ray.length() - 1) / 2;
  return {ray.p2() + QPointF(left, top), size};
}

}  // namespace

void LabelPlacer::keepClear(QPointF mark, double radius) {
  marks_.emplace_back(mark - QPointF(radius, radius), mark + QPointF(radius, radius));
  keepClear(marks_.back());
}

std::optional<LabelPlacer::Placement> LabelPlacer::place(QPointF mark, QSizeF size) {
  // In a crowd only a leader tells whose name it is.
  const bool crowded = std::ranges::count_if(marks_, [&](const QRectF& other) {
                         return QLineF(other.center(), mark).length() < 2 * kBeside;
                       }) > 1;
  for (const double distance : std::span(kDistances).subspan(crowded ? 1 : 0)) {
    for (const double angle : kAngles) {
      const QLineF ray = QLineF::fromPolar(distance, angle).translated(mark);
      Placement found{boxAtEndOf(ray, size)};
      if (distance > kBeside)
        found.leader = {ray.pointAt(4 / distance), ray.pointAt(1 - 2 / distance)};
      if (!isFree(found.box) || !isFree(found.leader, mark)) continue;
      labels_.push_back(found.box.adjusted(-3, 0, 3, 0));
      if (!found.leader.isNull()) leaders_.push_back(found.leader);
      return found;
    }
  }
  return std::nullopt;
}

bool LabelPlacer::isFree(const QRectF& box) const {
  const auto overlaps = [&](const QRectF& other) { return other.intersects(box); };
  return bounds_.contains(box) && std::ranges::none_of(labels_, overlaps) &&
         std::ranges::none_of(taken_, overlaps) &&
         std::ranges::none_of(leaders_, [&](const QLineF& line) { return crosses(line, box); });
}

bool LabelPlacer::isFree(const QLineF& leader, QPointF mark) const {
  if (leader.isNull()) return true;
  const auto crossesBox = [&](const QRectF& box) {
    return !box.contains(mark) && crosses(leader, box);
  };
  const auto crossesLine = [&](const QLineF& other) {
    return leader.intersects(other) == QLineF::BoundedIntersection;
  };
  return std::ranges::none_of(labels_, crossesBox) && std::ranges::none_of(marks_, crossesBox) &&
         std::ranges::none_of(leaders_, crossesLine);
}

}  // namespace quantscope
