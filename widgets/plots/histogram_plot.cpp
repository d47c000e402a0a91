#include "widgets/plots/histogram_plot.h"

#include <qcustomplot.h>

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

}  // namespace

HistogramPlot::HistogramPlot(const QString& name, Look look)
    : Plot(name, look.title, look.explanation), look_(std::move(look)) {
  canvas().addGraph()->setAdaptiveSampling(false);
  canvas().xAxis->setLabel(look_.xLabel);
  canvas().yAxis->setLabel(look_.yLabel);
}

void HistogramPlot::setBars(Bars bars, const QString& whyEmpty, std::vector<Marker> markers) {
  bars_ = std::move(bars);
  markers_ = std::move(markers);
  setPlaceholder(bars_.edges.empty() ? whyEmpty : QString());
  redraw();
}

void HistogramPlot::setLogarithmicHeights(bool on) {
  if (std::exchange(logarithmicHeights_, on) != on) redraw();
}

void HistogramPlot::setStale(bool stale) {
  if (std::exchange(stale_, stale) != stale) redraw();
}

void HistogramPlot::draw() {
  canvas().clearItems();
  QCPGraph& graph = *canvas().graph();
  graph.data()->clear();
  if (bars_.edges.empty()) return;
  scaleAxes();

  // One filled outline is much cheaper than QCPBars.
  const bool separate = look_.axis == Axis::Indexed && bars_.percents.size() <= kMostSeparateBars;
  const double gap = separate ? 0.1 : 0;
  const double floor = canvas().yAxis->range().lower;
  QVector<double> keys;
  QVector<double> values;
  for (std::size_t bar = 0; bar < bars_.percents.size(); ++bar) {
    const double left = bars_.edges[bar] + gap;
    const double right = bars_.edges[bar + 1] - gap;
    const double height = std::max(bars_.percents[bar], floor);
    keys << left << left << right << right;
    values << floor << height << height << floor;
  }
  graph.setData(keys, values, true);
  graph.setPen(Qt::NoPen);
  graph.setBrush(withOpacity(look_.color, stale_ ? kStaleOpacity : 0.85F));
  drawMarkers();
}

void HistogramPlot::scaleAxes() {
  QCPRange across(bars_.edges.front(), bars_.edges.back());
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
  const double peak =
      std::max(least, *std::max_element(bars_.percents.begin(), bars_.percents.end()));
  const QCPRange heights =
      logarithmicHeights_ ? QCPRange(least / 4, peak * 3) : QCPRange(0, peak * 1.08);
  scaleAxis(*canvas().yAxis, heights, logarithmicHeights_, 3);
}

void HistogramPlot::drawMarkers() {
  const QColor color = withOpacity(theme().text, stale_ ? kStaleOpacity : 0.8F);
  const QFont font = scaledFont(0.85);
  int level = 0;
  for (const Marker& marker : markers_) {
    auto* line = new QCPItemLine(&canvas());
    line->setPen(QPen(withOpacity(color, 0.5F), 1, Qt::DotLine));
    line->setAntialiased(false);
    for (QCPItemPosition* end : {line->start, line->end}) {
      end->setTypeY(QCPItemPosition::ptAxisRectRatio);
      end->setCoords(marker.at, end == line->start ? 0 : 1);
    }
    if (marker.label.isEmpty()) continue;

    // Each label gets its own height, as the lines may lie close together.
    auto* text = new QCPItemText(&canvas());
    const bool nearEnd = marker.at > 0.6 * canvas().xAxis->range().upper;
    text->position->setParentAnchor(line->start);
    text->position->setCoords(nearEnd ? -2 : 2, level++ * QFontMetrics(font).height());
    text->setPositionAlignment(Qt::AlignTop | (nearEnd ? Qt::AlignRight : Qt::AlignLeft));
    text->setText(marker.label);
    text->setFont(font);
    text->setColor(color);
  }
}

QString HistogramPlot::describe(QPointF point) const {
  const double key = canvas().xAxis->pixelToCoord(point.x());
  const auto above = std::upper_bound(bars_.edges.begin(), bars_.edges.end(), key);
  if (above == bars_.edges.begin() || above == bars_.edges.end()) return {};
  const auto bar = static_cast<std::size_t>(above - bars_.edges.begin() - 1);
  const QString where = look_.axis == Axis::Indexed
                            ? QString::number(bar)
                            : numberText(*(above - 1)) + " to " + numberText(*above);
  return plainToolTip(
      {look_.xLabel + ": " + where, numberText(bars_.percents[bar]) + look_.yLabel});
}

}  // namespace quantscope
