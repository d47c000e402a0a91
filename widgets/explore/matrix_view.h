#pragma once

#include <QPointF>
#include <QSizeF>

#include "engine/inspect/heat_map.h"

namespace quantscope {

/// The area of a matrix that is in sight. It never leaves the matrix, and is never empty unless
/// that is.
class MatrixView {
 public:
  explicit MatrixView(Matrix matrix = {});

  Matrix matrix() const { return matrix_; }
  const Area& area() const { return area_; }
  Area whole() const { return {{0, matrix_.rows}, {0, matrix_.columns}}; }

  /// Keeps `anchor`, a column and a row, where it is. The axis that is squeezed more in a plot of
  /// `size` goes first, so that weights become square however the matrix is shaped.
  void zoom(double factor, QPointF anchor, QSizeF size);
  void moveTo(std::int64_t firstRow, std::int64_t firstColumn);

  /// Centres a weight, on each axis on which it is out of sight.
  void reveal(std::int64_t weight);

 private:
  Matrix matrix_;
  Area area_;
};

}  // namespace quantscope
