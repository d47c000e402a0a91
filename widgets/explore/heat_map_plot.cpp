#include "widgets/explore/heat_map_plot.h"

#include <qcustomplot.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "engine/inspect/scan.h"
#include "widgets/common/segmented_control.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr int kPixelsPerCell = 2;
constexpr int kMostCellsPerSide = 1024;

/// Where cells are too small to hit, a click means the brightest within reach. In pixels.
constexpr double kSmallestTarget = 4;
constexpr double kReach = 3;

constexpr double kZoomStep = 2;
constexpr double kZoomPerNotch = 1.4;
constexpr double kZoomOutFully = 1e-18;

QCPRange axisRangeOf(Range range) {
  return {static_cast<double>(range.begin) - 0.5, static_cast<double>(range.end) - 0.5};
}

QString indicesText(const char* noun, Range cells, Range weights, std::int64_t cellSize) {
  const std::int64_t first = weights.begin + cells.begin * cellSize;
  const std::int64_t last = std::min(weights.begin + cells.end * cellSize, weights.end) - 1;
  return first == last ? QString("%1 %2").arg(noun).arg(first)
                       : QString("%1s %2 to %3").arg(noun).arg(first).arg(last);
}

}  // namespace

HeatMapPlot::HeatMapPlot(const QString& name, Selection& selection)
    : Plot(name, "Heat map",
           "Each cell shows the largest magnitude among its weights, so no outlier is lost. Beside "
           "it is the RMS error of each row and column. Click to pick a weight, drag to move, and "
           "turn the wheel to zoom. The arrow keys move the pick, + and − zoom, and 0 shows all."),
      selection_(selection),
      quantities_(new SegmentedControl(name + "Quantity", {"Error", "Weights", "Scales"})) {
  quantities_->setAccessibleName("What the heat map shows");
  addControl(quantities_);
  addZoomButton("Out", "−", "Zoom out (−)", 1 / kZoomStep);
  addZoomButton("In", "+", "Zoom in on the picked weight (+)", kZoomStep);
  addZoomButton("All", "All", "Show the whole tensor (0)", kZoomOutFully);
  setFocusPolicy(Qt::StrongFocus);
  setMargins(HeatPicture::margins());
  canvas().setCursor(Qt::CrossCursor);
  canvas().xAxis->setLabel("Column");
  canvas().yAxis->setLabel("Row");
  canvas().yAxis->setRangeReversed(true);
  canvas().yAxis->grid()->setVisible(false);
  for (QCPAxis* axis : {canvas().xAxis, canvas().yAxis}) tickIndices(*axis);

  connect(quantities_, &SegmentedControl::chosen, this, &HeatMapPlot::queryChanged);
  connect(&selection, &Selection::weightPicked, this, [this] {
    const Area before = area();
    view_.reveal(selection_.weight());
    if (area() != before) viewChanged();
    redrawOverlay();
  });
}

void HeatMapPlot::addZoomButton(const char* name, const QString& text, const QString& what,
                                double factor) {
  auto* button = new QPushButton(text);
  button->setObjectName(objectName() + name);
  button->setAccessibleName(what);
  button->setToolTip(what);
  setLook(button, "link");
  connect(button, &QPushButton::clicked, this,
          [this, factor] { zoom(factor, pickedCoordinates()); });
  addControl(button);
}

void HeatMapPlot::setTensor(const TensorInfo* tensor) {
  shape_ = tensor ? tensor->shape : std::vector<std::int64_t>();
  view_ = MatrixView(tensor ? shownMatrix(*tensor) : Matrix());
  picture_.reset();
  backdrop_.reset();
  drag_.reset();
  redraw();
}

void HeatMapPlot::setQuantity(Quantity quantity) {
  quantities_->setCurrent(static_cast<int>(quantity));
  emit queryChanged();
}

Quantity HeatMapPlot::quantity() const { return static_cast<Quantity>(quantities_->current()); }

void HeatMapPlot::setPicture(HeatPicture picture) {
  if (backdrop_ && backdrop_->map().quantity != picture.map().quantity) backdrop_.reset();
  if (picture.map().area == view_.whole()) backdrop_ = picture;
  picture_ = std::move(picture);
  setPlaceholder({});
  redraw();
}

void HeatMapPlot::setMessage(const QString& message) {
  if (!picture_ && message == placeholder()) return;
  picture_.reset();
  backdrop_.reset();
  setPlaceholder(message);
  redraw();
}

Matrix HeatMapPlot::mostCells() const {
  // From the widget's own size, as the canvas has none while a message stands in for it.
  const int line = fontMetrics().height();
  const QSize room = size().shrunkBy(HeatPicture::margins()) - QSize(5 * line, 3 * line);
  return {std::clamp(room.height() / kPixelsPerCell, 1, kMostCellsPerSide),
          std::clamp(room.width() / kPixelsPerCell, 1, kMostCellsPerSide)};
}

void HeatMapPlot::draw() {
  if (view_.matrix().size() > 0) {
    canvas().xAxis->setRange(axisRangeOf(area().columns));
    canvas().yAxis->setRange(axisRangeOf(area().rows));
  }
  Legend legend;
  if (picture_ && picture_->pinned()) {
    legend = {{kPinnedName, Mark::Line}, {kCurrentName, Mark::Area, okabe_ito::kPurple}};
  }
  if (picture_ && std::isinf(std::ranges::max(picture_->map().peaks))) {
    legend.push_back({"NaN or Inf", Mark::Area, kNonFiniteColor});
  }
  setLegend(std::move(legend));
  const Matrix cell = picture_ ? picture_->map().cellSize : Matrix();
  setNote(cell.size() == 0 ? QString()
          : cell.size() == 1
              ? "every weight"
              : "max of " + shapeText(std::array{cell.rows, cell.columns}) + " per cell");
}

void HeatMapPlot::paint(QPainter& painter) const {
  if (!picture_) return;
  if (backdrop_ && picture_->map().area != area()) {
    painter.setOpacity(kStaleOpacity);
    backdrop_->paintCells(painter, *this);
  }
  painter.setOpacity(isStale() ? kStaleOpacity : 1);
  picture_->paintCells(painter, *this);
  picture_->paintMargins(painter, *this);
}

void HeatMapPlot::paintOverlay(QPainter& painter) const {
  if (!picture_) return;
  const QPointF at = pickedCoordinates();
  const QPointF centre = toPixel(at.x(), at.y());
  const QRectF all = plotArea();
  if (!all.adjusted(-1, -1, 1, 1).contains(centre)) return;

  // A frame around the weight, and pointers from the edges, so that nothing covers it.
  const QPointF corner = toPixel(at.x() + 0.5, at.y() + 0.5) - centre;
  const QPointF half(std::max(corner.x(), 5.0), std::max(corner.y(), 5.0));
  const QRectF frame(centre - half, centre + half);
  constexpr double kLength = 7;
  const QList<QLineF> pointers{{centre.x(), all.bottom(), centre.x(), all.bottom() + kLength},
                               {all.left(), centre.y(), all.left() - kLength, centre.y()}};
  painter.setPen(QPen(Qt::white, 3, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin));
  painter.drawRect(frame);
  painter.setPen(QPen(okabe_ito::kVermilion, 2, Qt::SolidLine, Qt::FlatCap, Qt::MiterJoin));
  painter.drawRect(frame.adjusted(-1, -1, 1, 1));
  painter.drawLines(pointers);
}

QPointF HeatMapPlot::pickedCoordinates() const {
  const auto [row, column] =
      std::div(selection_.weight(), std::max<std::int64_t>(view_.matrix().columns, 1));
  return {static_cast<double>(column), static_cast<double>(row)};
}

/// Above the plot area that is a whole column of cells, and at its right a whole row.
Area HeatMapPlot::cellsAt(QPointF point) const {
  const QRectF all = plotArea();
  if (!picture_ || point.x() < all.left() || point.y() > all.bottom()) return {};
  const QPointF at = toCoordinates(point);
  Area cells = picture_->cellsBetween(at, at);
  const bool above = point.y() < all.top();
  const bool beside = point.x() > all.right();
  if (above && !beside) cells.rows = {0, picture_->map().cells.rows};
  if (beside && !above) cells.columns = {0, picture_->map().cells.columns};
  return cells;
}

QString HeatMapPlot::describe(QPointF point) const {
  const Area cells = cellsAt(point);
  const auto cell = picture_ ? picture_->brightestOf(cells) : std::nullopt;
  if (!cell) return {};
  const HeatMap& map = picture_->map();
  const float peak = map.peaks[*cell];
  QStringList lines{symbolOf(map.quantity) + " at " + positionText(shape_, map.peakAt[*cell]) +
                    ": " + (std::isinf(peak) ? "NaN or Inf" : numberText(peak))};
  const auto add = [&](const QString& where, Range range, std::vector<float> HeatMap::* errors) {
    if (range.size() != 1 || (map.*errors).empty()) return;
    lines << where + ": RMS error " + numberText((map.*errors)[range.begin]);
    if (const auto& pinned = picture_->pinned()) {
      lines.back() += ", A " + numberText((*pinned.*errors)[range.begin]);
    }
  };
  add(indicesText("Row", cells.rows, map.area.rows, map.cellSize.rows), cells.rows,
      &HeatMap::rowErrors);
  add(indicesText("Column", cells.columns, map.area.columns, map.cellSize.columns), cells.columns,
      &HeatMap::columnErrors);
  return plainToolTip(lines);
}

void HeatMapPlot::zoom(double factor, QPointF anchor) {
  view_.zoom(factor, anchor, plotArea().size());
  viewChanged();
}

void HeatMapPlot::viewChanged() {
  redraw();
  emit queryChanged();
}

void HeatMapPlot::dragTo(QPointF point) {
  drag_->moved |= (point - drag_->from).manhattanLength() >= QApplication::startDragDistance();
  if (!drag_->moved) return;
  const QPointF shift = toCoordinates(drag_->from) - toCoordinates(point);
  view_.moveTo(drag_->area.rows.begin + std::llround(shift.y()),
               drag_->area.columns.begin + std::llround(shift.x()));
  viewChanged();
}

void HeatMapPlot::pickAt(QPointF point) {
  Area cells = cellsAt(point);
  if (cells.rows.empty() || cells.columns.empty()) return;
  const HeatMap& map = picture_->map();
  const QPointF reach(kReach, kReach);
  const Area near =
      picture_->cellsBetween(toCoordinates(point - reach), toCoordinates(point + reach));
  const QSizeF room = plotArea().size();
  if (cells.rows.size() == 1 &&
      room.height() < kSmallestTarget * static_cast<double>(map.cells.rows)) {
    cells.rows = near.rows;
  }
  if (cells.columns.size() == 1 &&
      room.width() < kSmallestTarget * static_cast<double>(map.cells.columns)) {
    cells.columns = near.columns;
  }
  if (const auto cell = picture_->brightestOf(cells)) selection_.pickWeight(map.peakAt[*cell]);
}

bool HeatMapPlot::event(QEvent* event) {
  const bool handled = Plot::event(event);
  const QEvent::Type type = event->type();
  if (type == QEvent::Show || type == QEvent::Hide || type == QEvent::Resize) emit queryChanged();
  return handled;
}

void HeatMapPlot::keyPressEvent(QKeyEvent* event) {
  if (!picture_) return Plot::keyPressEvent(event);
  const int key = event->key();
  if (key == Qt::Key_Plus || key == Qt::Key_Equal) return zoom(kZoomStep, pickedCoordinates());
  if (key == Qt::Key_Minus) return zoom(1 / kZoomStep, pickedCoordinates());
  if (key == Qt::Key_0) return zoom(kZoomOutFully, {});

  const HeatMap& map = picture_->map();
  const int across = (key == Qt::Key_Right) - (key == Qt::Key_Left);
  const int down = (key == Qt::Key_Down) - (key == Qt::Key_Up);
  if (key == Qt::Key_Home) {
    selection_.pickWeight(
        map.peakAt[*picture_->brightestOf({{0, map.cells.rows}, {0, map.cells.columns}})]);
  } else if (across != 0 || down != 0) {
    const auto [rows, columns] = view_.matrix();
    const auto [row, column] = std::div(selection_.weight(), columns);
    selection_.pickWeight(
        std::clamp<std::int64_t>(row + down * map.cellSize.rows, 0, rows - 1) * columns +
        std::clamp<std::int64_t>(column + across * map.cellSize.columns, 0, columns - 1));
  } else {
    return Plot::keyPressEvent(event);
  }
  announce(toPixel(pickedCoordinates().x(), pickedCoordinates().y()));
}

bool HeatMapPlot::eventFilter(QObject* watched, QEvent* event) {
  const auto* pointer = dynamic_cast<QSinglePointEvent*>(event);
  if (!pointer || !picture_) return Plot::eventFilter(watched, event);
  const QPointF point = pointer->position();
  const bool left = pointer->button() == Qt::LeftButton;
  const QEvent::Type type = event->type();
  if (type == QEvent::Wheel) {
    const double notches = static_cast<QWheelEvent*>(event)->angleDelta().y() / 120.0;
    zoom(std::pow(kZoomPerNotch, notches), toCoordinates(point));
    return true;
  }
  if (type == QEvent::MouseButtonDblClick && left) zoom(kZoomStep * kZoomStep, pickedCoordinates());
  if (type == QEvent::MouseButtonPress && left) drag_ = {point, area()};
  if (type == QEvent::MouseMove && drag_) dragTo(point);
  if (type == QEvent::MouseButtonRelease) {
    if (drag_ && !drag_->moved) pickAt(point);
    drag_.reset();
  }
  return false;
}

}  // namespace quantscope
