#pragma once

#include <QImage>
#include <QPointF>
#include <cstdint>
#include <optional>

#include "engine/inspect/heat_map.h"

class QPainter;

namespace quantscope {

class Plot;

/// A HeatMap in colours, on a plot whose axes count columns and rows. The errors of its columns
/// stand above the plot area, and those of its rows and the scale of colours at the right.
class HeatPicture {
 public:
  /// `pinned` gives only its errors by row and column, and has the same cells.
  explicit HeatPicture(HeatMap map, std::optional<HeatMap> pinned = {});

  /// The room that it takes around the plot area.
  static QMargins margins();

  const HeatMap& map() const { return map_; }
  const std::optional<HeatMap>& pinned() const { return pinned_; }

  /// The cells from `from` to `to`, each a column and a row of weights, as far as it has them.
  Area cellsBetween(QPointF from, QPointF to) const;

  /// The one of `cells` with the largest peak, counted row-major in the whole map.
  std::optional<std::int64_t> brightestOf(Area cells) const;

  void paintCells(QPainter& painter, const Plot& plot) const;
  void paintMargins(QPainter& painter, const Plot& plot) const;

 private:
  QRectF boxOf(Area cells, const Plot& plot) const;
  void paintErrors(QPainter& painter, const Plot& plot, Qt::Orientation along) const;
  void paintScale(QPainter& painter, const Plot& plot) const;

  HeatMap map_;
  std::optional<HeatMap> pinned_;
  float largest_ = 0;  ///< Of the finite peaks.
  QImage image_;
};

/// As "|w − ŵ|".
QString symbolOf(Quantity quantity);

/// The colour of NaN and Inf, which viridis does not hold.
inline constexpr QColor kNonFiniteColor{0xff, 0x30, 0x30};

}  // namespace quantscope
