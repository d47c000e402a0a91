#include "widgets/explore/heat_picture.h"

#include <QPainter>
#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/inspect/color_scale.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/plots/plot.h"

namespace quantscope {
namespace {

/// So few are drawn one by one, as viewers of SVG and PDF would blur an enlarged image.
constexpr std::int64_t kFewCells = 4096;

constexpr int kGap = 3;
constexpr int kBarWidth = 8;

QFontMetrics labelMetrics() { return QFontMetrics(smallFont()); }
int stripSize() { return 5 * labelMetrics().height() / 2; }
int labelWidth() { return labelMetrics().horizontalAdvance("0.000123"); }

Range cellsOn(double from, double to, Range weights, std::int64_t cellSize) {
  const std::int64_t first = std::max<std::int64_t>(std::llround(from), weights.begin);
  const std::int64_t last = std::min<std::int64_t>(std::llround(to), weights.end - 1);
  if (first > last) return {};
  return {(first - weights.begin) / cellSize, (last - weights.begin) / cellSize + 1};
}

double edgeOf(std::int64_t cell, Range weights, std::int64_t cellSize) {
  return static_cast<double>(weights.begin + cell * cellSize) - 0.5;
}

}  // namespace

QString symbolOf(Quantity quantity) {
  return quantity == Quantity::Error     ? "|w − ŵ|"
         : quantity == Quantity::Weights ? "|w|"
                                         : "|scale|";
}

HeatPicture::HeatPicture(HeatMap map, std::optional<HeatMap> pinned)
    : map_(std::move(map)),
      pinned_(std::move(pinned)),
      image_(static_cast<int>(map_.cells.columns), static_cast<int>(map_.cells.rows),
             QImage::Format_RGB32) {
  for (const float peak : map_.peaks) {
    if (std::isfinite(peak)) largest_ = std::max(largest_, peak);
  }
  auto* pixel = reinterpret_cast<QRgb*>(image_.bits());
  for (const float peak : map_.peaks) {
    *pixel++ = std::isfinite(peak) ? magnitudeColor(peak / largest_) : kNonFiniteColor.rgb();
  }
}

QMargins HeatPicture::margins() {
  return {0, stripSize() + kGap + 2, stripSize() + kBarWidth + labelWidth() + 5 * kGap,
          2 * labelMetrics().height() + 2 * kGap};
}

Area HeatPicture::cellsBetween(QPointF from, QPointF to) const {
  return {cellsOn(from.y(), to.y(), map_.area.rows, map_.cellSize.rows),
          cellsOn(from.x(), to.x(), map_.area.columns, map_.cellSize.columns)};
}

std::optional<std::int64_t> HeatPicture::brightestOf(Area cells) const {
  std::optional<std::int64_t> best;
  for (std::int64_t row = cells.rows.begin; row < cells.rows.end; ++row) {
    for (std::int64_t column = cells.columns.begin; column < cells.columns.end; ++column) {
      const std::int64_t cell = row * map_.cells.columns + column;
      if (!best || map_.peaks[cell] > map_.peaks[*best]) best = cell;
    }
  }
  return best;
}

QRectF HeatPicture::boxOf(Area cells, const Plot& plot) const {
  const auto corner = [&](std::int64_t column, std::int64_t row) {
    return plot.toPixel(edgeOf(column, map_.area.columns, map_.cellSize.columns),
                        edgeOf(row, map_.area.rows, map_.cellSize.rows));
  };
  return {corner(cells.columns.begin, cells.rows.begin), corner(cells.columns.end, cells.rows.end)};
}

void HeatPicture::paintCells(QPainter& painter, const Plot& plot) const {
  const QRectF area = plot.plotArea();
  const Area cells =
      cellsBetween(plot.toCoordinates(area.topLeft()), plot.toCoordinates(area.bottomRight()));
  const auto& [rows, columns] = cells;
  painter.save();
  painter.setClipRect(area);
  if (rows.size() * columns.size() > kFewCells) {
    painter.drawImage(boxOf(cells, plot), image_,
                      QRect(static_cast<int>(columns.begin), static_cast<int>(rows.begin),
                            static_cast<int>(columns.size()), static_cast<int>(rows.size())));
  } else {
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      for (std::int64_t column = columns.begin; column < columns.end; ++column) {
        painter.fillRect(boxOf({{row, row + 1}, {column, column + 1}}, plot) & area,
                         image_.pixelColor(static_cast<int>(column), static_cast<int>(row)));
      }
    }
  }
  painter.restore();
}

void HeatPicture::paintMargins(QPainter& painter, const Plot& plot) const {
  paintScale(painter, plot);
  if (map_.rowErrors.empty()) return;
  paintErrors(painter, plot, Qt::Horizontal);
  paintErrors(painter, plot, Qt::Vertical);
}

void HeatPicture::paintErrors(QPainter& painter, const Plot& plot, Qt::Orientation along) const {
  const bool above = along == Qt::Horizontal;
  const auto errorsOf = above ? &HeatMap::columnErrors : &HeatMap::rowErrors;
  const QRectF area = plot.plotArea();
  const double size = stripSize();
  const QRectF strip = above ? QRectF(area.left(), area.top() - kGap - size, area.width(), size)
                             : QRectF(area.right() + kGap, area.top(), size, area.height());
  float most = std::ranges::max(map_.*errorsOf);
  if (pinned_) most = std::max(most, std::ranges::max(*pinned_.*errorsOf));

  // From one end of the strip's base, over the top of every cell, to the other.
  const auto outlineOf = [&](const std::vector<float>& errors) {
    QPolygonF outline;
    for (std::int64_t cell = 0; cell < std::ssize(errors); ++cell) {
      const QRectF box = boxOf({{cell, cell + 1}, {cell, cell + 1}}, plot);
      const auto pointAt = [&](QPointF corner, double height) {
        return above ? QPointF(std::clamp(corner.x(), area.left(), area.right()),
                               strip.bottom() - height)
                     : QPointF(strip.left() + height,
                               std::clamp(corner.y(), area.top(), area.bottom()));
      };
      const double height = most > 0 ? errors[cell] / most * size : 0;
      if (cell == 0) outline << pointAt(box.topLeft(), 0);
      outline << pointAt(box.topLeft(), height) << pointAt(box.bottomRight(), height);
      if (cell + 1 == std::ssize(errors)) outline << pointAt(box.bottomRight(), 0);
    }
    return outline;
  };
  painter.setPen(Qt::NoPen);
  painter.setBrush(okabe_ito::kPurple);
  painter.drawPolygon(outlineOf(map_.*errorsOf));
  painter.setBrush(Qt::NoBrush);
  painter.setPen(withOpacity(theme().text, 0.7F));
  if (pinned_) painter.drawPolyline(outlineOf(*pinned_.*errorsOf));

  painter.setPen(theme().muted);
  const double line = labelMetrics().height();
  if (above) {
    painter.drawText(QRectF(strip.right() + kGap, strip.top() - 2, margins().right(), 3 * line),
                     numberText(most) + " RMS\nerror by column");
  } else {
    painter.drawText(
        QRectF(strip.left() + 4 * kGap, strip.bottom() + 1, margins().right(), 3 * line),
        numberText(most) + " RMS\nerror by row");
  }
}

void HeatPicture::paintScale(QPainter& painter, const Plot& plot) const {
  const QRect area = plot.plotArea();
  const QRect bar(area.right() + stripSize() + 4 * kGap, area.top(), kBarWidth, area.height());
  const QRect labels(bar.right() + kGap + 1, area.top(), labelWidth(), area.height());
  paintColorBar(painter, bar);
  painter.setPen(theme().muted);
  painter.drawText(labels, Qt::AlignTop, numberText(largest_));
  painter.drawText(labels, Qt::AlignVCenter, symbolOf(map_.quantity));
  painter.drawText(labels, Qt::AlignBottom, "0");
}

}  // namespace quantscope
