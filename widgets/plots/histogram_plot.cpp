#include "widgets/plots/histogram_plot.h"

#include <qcustomplot.h>

#include <QPaintEngine>
#include <QPainterPath>
#include <algorithm>
#include <cmath>
#include <utility>

#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

/// Beyond so many bars, gaps between them would only shimmer.
constexpr std::size_t kMostSeparateBars = 32;

/// Ticks at powers of ten, or at 1, 2 and 5 times them where the range is short.
QSharedPointer<QCPAxisTicker> logarithmicTicker(const QCPRange& range) {
  const double decades = std::log10(range.upper / range.lower);
  const int stride = static_cast<int>(std::ceil(decades / 4));
  std::vector<double> multiples{1};
  if (decades < 2.2) multiples = {1, 3};
  if (decades < 1.3) multiples = {1, 2, 5};
  auto ticker = QSharedPointer<QCPAxisTickerText>::create();
  const int lowest = static_cast<int>(std::floor(std::log10(range.lower))) - 1;
  for (int power = static_cast<int>(std::log10(range.upper)); power >= lowest; power -= stride) {
    for (const double multiple : multiples) {
      const double value = multiple * std::pow(10.0, power);
      ticker->addTick(value, numberText(value));
    }
  }
  return ticker;
}

void scaleAxis(QCPAxis& axis, const QCPRange& range, bool logarithmic, int ticks) {
  axis.setScaleType(logarithmic ? QCPAxis::stLogarithmic : QCPAxis::stLinear);
  axis.setRange(range);
  axis.setTicker(logarithmic ? logarithmicTicker(range) : QSharedPointer<QCPAxisTicker>::create());
  axis.ticker()->setTickCount(ticks);
}

bool areAlike(const Bars& one, const Bars& other) {
  return one.total == other.total && one.edges == other.edges && one.percents == other.percents;
}

/// Qt fills with a translucent colour many times as slowly, and on threads that it waits for.
QColor onSurface(const QColor& color, float opacity) {
  const auto mix = [opacity](float over, float under) { return std::lerp(under, over, opacity); };
  const QColor& surface = theme().surface;
  return QColor::fromRgbF(mix(color.redF(), surface.redF()), mix(color.greenF(), surface.greenF()),
                          mix(color.blueF(), surface.blueF()));
}

std::optional<std::size_t> barAt(const Bars& bars, double key) {
  const auto above = std::upper_bound(bars.edges.begin(), bars.edges.end(), key);
  if (above == bars.edges.begin() || above == bars.edges.end()) return std::nullopt;
  return static_cast<std::size_t>(above - bars.edges.begin() - 1);
}

}  // namespace

HistogramPlot::HistogramPlot(const QString& name, Look look)
    : Plot(name, look.title, look.explanation), look_(std::move(look)) {
  setFocusPolicy(Qt::TabFocus);
  canvas().xAxis->setLabel(look_.xLabel);
  canvas().yAxis->setLabel(look_.yLabel);
  connect(&canvas(), &QCustomPlot::afterLayout, this, [this] {
    const int room = plotArea().height() + 2 * plotArea().top();
    const bool fits = QFontMetrics(smallFont()).horizontalAdvance(look_.yLabel) <= room;
    canvas().yAxis->setLabel(fits ? look_.yLabel : "%");
  });
}

void HistogramPlot::setBars(Bars bars, const QString& whyEmpty, std::vector<Marker> markers) {
  setPlaceholder(bars.edges.empty() ? whyEmpty : QString());
  if (areAlike(bars, bars_) && std::ranges::equal(markers, markers_, {}, &Marker::at, &Marker::at))
    return;
  bars_ = std::move(bars);
  markers_ = std::move(markers);
  redraw();
}

void HistogramPlot::setPinnedBars(Bars bars, const QString& pinnedName,
                                  const QString& currentName) {
  setLegend(bars.edges.empty()
                ? Legend()
                : Legend{{pinnedName, Mark::Line}, {currentName, Mark::Area, look_.color}});
  if (areAlike(bars, pinned_)) return;
  pinned_ = std::move(bars);
  redraw();
}

void HistogramPlot::setPicked(std::optional<double> at) {
  if (std::exchange(picked_, at) != at) redrawOverlay();
}

void HistogramPlot::setLogarithmicHeights(bool on) {
  if (std::exchange(logarithmicHeights_, on) != on) redraw();
}

void HistogramPlot::draw() {
  if (bars_.edges.empty()) return;
  QCPRange across(bars_.edges.front(), bars_.edges.back());
  if (!pinned_.edges.empty()) across.expand(QCPRange(pinned_.edges.front(), pinned_.edges.back()));
  if (look_.axis == Axis::Logarithmic) {
    const double margin = std::max(1.1, std::sqrt(8 * across.lower / across.upper));
    across = {across.lower / margin, across.upper * margin};
  }
  scaleAxis(*canvas().xAxis, across, look_.axis == Axis::Logarithmic, 3);
  if (look_.axis == Axis::Indexed) {
    auto ticker = QSharedPointer<QCPAxisTickerFixed>::create();
    ticker->setTickStep(std::ceil(across.size() / 4));
    canvas().xAxis->setTicker(ticker);
  }

  const double least = 100 / bars_.total;
  double peak = least;
  for (const Bars* bars : {&bars_, &pinned_}) {
    for (const double percent : bars->percents) peak = std::max(peak, percent);
  }
  const QCPRange heights =
      logarithmicHeights_ ? QCPRange(least / 4, peak * 3) : QCPRange(0, peak * 1.08);
  scaleAxis(*canvas().yAxis, heights, logarithmicHeights_, 3);
}

void HistogramPlot::paint(QPainter& painter) const {
  if (bars_.edges.empty()) return;
  painter.setClipRect(plotArea());
  painter.setRenderHint(QPainter::Antialiasing, false);
  paintBars(painter);
  paintPinnedOutline(painter);
  paintMarkers(painter);
}

/// On whole pixels, and at least one wide.
QRect HistogramPlot::boxOf(const Bars& bars, std::size_t bar, double gap) const {
  const double height = std::max(bars.percents[bar], canvas().yAxis->range().lower);
  const QPoint corner = toPixel(bars.edges[bar] + gap, height).toPoint();
  const int right = qRound(canvas().xAxis->coordToPixel(bars.edges[bar + 1] - gap));
  return {corner, QSize(std::max(1, right - corner.x()), plotArea().bottom() - corner.y())};
}

void HistogramPlot::paintBars(QPainter& painter) const {
  const bool separate = look_.axis == Axis::Indexed && bars_.percents.size() <= kMostSeparateBars;
  const QColor color = onSurface(look_.color, isStale() ? kStaleOpacity : 0.85F);
  // Rectangles are much quicker than a path, but in a scalable picture seams would show.
  const bool raster = painter.paintEngine()->type() == QPaintEngine::Raster;
  QPainterPath all;
  all.setFillRule(Qt::WindingFill);
  for (std::size_t bar = 0; bar < bars_.percents.size(); ++bar) {
    const QRect box = boxOf(bars_, bar, separate ? 0.1 : 0);
    if (raster) {
      painter.fillRect(box, color);
    } else {
      all.addRect(box);
    }
  }
  if (!raster) painter.fillPath(all, color);
}

void HistogramPlot::paintPinnedOutline(QPainter& painter) const {
  if (pinned_.edges.empty()) return;
  QPolygon outline;
  for (std::size_t bar = 0; bar < pinned_.percents.size(); ++bar) {
    const QRect box = boxOf(pinned_, bar, 0);
    outline << box.topLeft() << box.topRight() + QPoint(1, 0);
  }
  outline.prepend({outline.front().x(), plotArea().bottom()});
  outline.append({outline.back().x(), plotArea().bottom()});
  painter.setPen(theme().text);
  painter.drawPolyline(outline);
}

void HistogramPlot::paintMarkers(QPainter& painter) const {
  const QColor color = withOpacity(theme().text, isStale() ? kStaleOpacity : 0.8F);
  const QRect area = plotArea();
  const QFontMetrics metrics = painter.fontMetrics();
  int baseline = area.top() + metrics.ascent();
  for (const Marker& marker : markers_) {
    const int x = qRound(canvas().xAxis->coordToPixel(marker.at));
    painter.setPen(QPen(withOpacity(color, 0.5F), 1, Qt::DotLine));
    painter.drawLine(x, area.top(), x, area.bottom());
    if (marker.label.isEmpty()) continue;

    // Each label gets its own height, as the lines may lie close together.
    const int width = metrics.horizontalAdvance(marker.label);
    painter.setPen(color);
    painter.drawText(x + 3 + width > area.right() ? x - 2 - width : x + 3, baseline, marker.label);
    baseline += metrics.height();
  }
}

void HistogramPlot::paintOverlay(QPainter& painter) const {
  if (!picked_ || bars_.edges.empty()) return;
  const QCPRange across = canvas().xAxis->range();
  const double x = canvas().xAxis->coordToPixel(std::clamp(*picked_, across.lower, across.upper));
  const QPointF centre(x, plotArea().bottom());
  if (isStale()) painter.setOpacity(kStaleOpacity);
  paintPick(painter, centre);
  if (across.contains(*picked_)) return;
  const bool beyond = *picked_ > across.upper;
  painter.setPen(theme().text);
  painter.drawText(centre + QPointF(beyond ? -7 : 0, -7), beyond ? "→" : "←");
}

QString HistogramPlot::describe(QPointF point) const {
  const double key = toCoordinates(point).x();
  const auto bar = barAt(bars_, key);
  if (!bar) return {};
  const QString where = look_.axis == Axis::Indexed ? QString::number(*bar)
                                                    : numberText(bars_.edges[*bar]) + " to " +
                                                          numberText(bars_.edges[*bar + 1]);
  QStringList lines{look_.xLabel + ": " + where, numberText(bars_.percents[*bar]) + look_.yLabel};
  if (const auto pinned = barAt(pinned_, key)) {
    lines << QString(kPinnedName) + ": " + numberText(pinned_.percents[*pinned]) + look_.yLabel;
  }
  if (picked_ && barAt(bars_, *picked_) == bar) lines << "The dot marks the picked weight.";
  return plainToolTip(lines);
}

void HistogramPlot::keyPressEvent(QKeyEvent* event) {
  const int step = event->key() == Qt::Key_Right ? 1 : event->key() == Qt::Key_Left ? -1 : 0;
  if (step == 0 || bars_.edges.empty()) return Plot::keyPressEvent(event);
  announcedBar_ =
      std::clamp<std::ptrdiff_t>(announcedBar_ + step, 0, std::ssize(bars_.percents) - 1);
  const auto left = bars_.edges.begin() + announcedBar_;
  announce({toPixel((left[0] + left[1]) / 2, 1).x(), static_cast<double>(plotArea().bottom())});
}

}  // namespace quantscope
