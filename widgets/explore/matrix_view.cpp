#include "widgets/explore/matrix_view.h"

#include <algorithm>
#include <cmath>

namespace quantscope {
namespace {

/// The closest zoom, in pixels for each weight.
constexpr double kWidestWeight = 32;

Range placed(std::int64_t begin, std::int64_t size, std::int64_t length) {
  begin = std::clamp<std::int64_t>(begin, 0, length - size);
  return {begin, begin + size};
}

Range resized(Range range, double wanted, double anchor, std::int64_t length) {
  const auto size = std::llround(std::clamp(wanted, 1.0, static_cast<double>(length)));
  const double edge = anchor + 0.5;  // A weight reaches half a unit to either side.
  const double share =
      (edge - static_cast<double>(range.begin)) / static_cast<double>(range.size());
  return placed(std::llround(edge - share * static_cast<double>(size)), size, length);
}

}  // namespace

MatrixView::MatrixView(Matrix matrix) : matrix_(matrix), area_(whole()) {}

void MatrixView::zoom(double factor, QPointF anchor, QSizeF size) {
  if (matrix_.size() == 0 || size.isEmpty()) return;
  const double before = std::max(static_cast<double>(area_.rows.size()) / size.height(),
                                 static_cast<double>(area_.columns.size()) / size.width());
  const double perPixel = std::max(before / factor, 1 / kWidestWeight);
  area_ = {resized(area_.rows, perPixel * size.height(), anchor.y(), matrix_.rows),
           resized(area_.columns, perPixel * size.width(), anchor.x(), matrix_.columns)};
}

void MatrixView::moveTo(std::int64_t firstRow, std::int64_t firstColumn) {
  area_ = {placed(firstRow, area_.rows.size(), matrix_.rows),
           placed(firstColumn, area_.columns.size(), matrix_.columns)};
}

void MatrixView::reveal(std::int64_t weight) {
  if (matrix_.size() == 0) return;
  const auto startFor = [](Range range, std::int64_t index) {
    return range.contains(index) ? range.begin : index - range.size() / 2;
  };
  moveTo(startFor(area_.rows, weight / matrix_.columns),
         startFor(area_.columns, weight % matrix_.columns));
}

}  // namespace quantscope
