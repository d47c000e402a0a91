#include "widgets/budget/budget_plot.h"

#include <qcustomplot.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "widgets/budget/plan_card.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/plots/label_placer.h"

namespace quantscope {
namespace {

constexpr double kNearPixels = 8;
constexpr double kMarkRadius = 3;

LegendEntry lookOf(Baseline::Kind kind) {
  return kind == Baseline::Kind::Preset
             ? LegendEntry{"llama.cpp preset", Mark::Diamond, okabe_ito::kPurple}
             : LegendEntry{"One scheme", Mark::Square, okabe_ito::kGreen};
}

LegendEntry lookOf(const BudgetPlot::Rival& rival) {
  return rival.isMeasured ? LegendEntry{"Measured", Mark::Cross, okabe_ito::kVermilion}
                          : LegendEntry{"File", Mark::Ring, okabe_ito::kVermilion};
}

/// A logarithmic axis has no place for no loss.
std::optional<Cost> drawable(const std::optional<Cost>& cost) {
  return cost && cost->loss > 0 ? cost : std::nullopt;
}

}  // namespace

BudgetPlot::BudgetPlot()
    : Plot("budgetPlot", "Size against error",
           QString(kLossExplanation) +
               " Click or drag to plan for a size, or drop a quantized file here.") {
  // Between two plans there is none better than the smaller.
  canvas().addGraph()->setLineStyle(QCPGraph::lsStepLeft);
  canvas().yAxis->setLabel("Loss");
  canvas().yAxis->setScaleType(QCPAxis::stLogarithmic);
  canvas().yAxis->setTicker(QSharedPointer<QCPAxisTickerLog>::create());
  canvas().setCursor(Qt::PointingHandCursor);
  canvas().setPlottingHint(QCP::phFastPolylines);

  for (const auto signal : {&QCustomPlot::mousePress, &QCustomPlot::mouseMove}) {
    connect(&canvas(), signal, this, [this](const QMouseEvent* event) {
      if (event->buttons() & Qt::LeftButton) pick(event->position());
    });
  }
}

void BudgetPlot::setCurve(std::vector<Cost> frontier, std::vector<Baseline> baselines,
                          bool isEstimate) {
  isEstimate_ = isEstimate;
  frontier_ = std::move(frontier);
  baselines_ = std::move(baselines);
  // A logarithmic axis has no place for no loss, and plain casts would squeeze the rest.
  const std::int64_t most = frontier_.back().bytes + frontier_.back().bytes / 8;
  std::erase_if(frontier_, [](const Cost& cost) { return cost.loss <= 0; });
  std::erase_if(baselines_, [&](const Baseline& baseline) {
    return baseline.cost.loss <= 0 || baseline.cost.bytes > most;
  });
  setPlaceholder(frontier_.empty() ? "No choice of scheme changes the error of this model." : "");
  redraw();
}

void BudgetPlot::setRivals(std::vector<Rival> rivals) {
  if (rivals.empty() && rivals_.empty()) return;
  rivals_ = std::move(rivals);
  std::erase_if(rivals_, [](const Rival& rival) { return !drawable(rival.cost); });
  redraw();
}

void BudgetPlot::showMessage(const QString& message) {
  frontier_.clear();
  baselines_.clear();
  setPlaceholder(message);
  redraw();
}

void BudgetPlot::setExtraBytes(std::int64_t bytes, bool withCache) {
  extraBytes_ = bytes;
  withCache_ = withCache;
  redraw();
}

void BudgetPlot::setLossTitle(const QString& title) { canvas().yAxis->setLabel(title); }

void BudgetPlot::setCurrent(std::optional<Cost> current) {
  current_ = drawable(current);
  redraw();
}

void BudgetPlot::setPinned(std::optional<Cost> pinned) {
  pinned_ = drawable(pinned);
  redraw();
}

QPointF BudgetPlot::coordinatesOf(const Cost& cost) const {
  return {static_cast<double>(cost.bytes + extraBytes_) / bytesPerUnit_, cost.loss};
}

QPointF BudgetPlot::pointOf(const Cost& cost) const {
  const QPointF at = coordinatesOf(cost);
  return toPixel(at.x(), at.y());
}

void BudgetPlot::fitAxes() {
  std::vector<Cost> costs = frontier_;
  for (const Baseline& baseline : baselines_) costs.push_back(baseline.cost);
  for (const Rival& rival : rivals_) costs.push_back(rival.cost);
  if (current_) costs.push_back(*current_);
  if (pinned_) costs.push_back(*pinned_);
  const auto [smallest, largest] = std::ranges::minmax(costs, {}, &Cost::bytes);
  const auto [best, worst] = std::ranges::minmax(costs, {}, &Cost::loss);

  constexpr const char* kUnits[] = {"KiB", "MiB", "GiB"};
  std::size_t unit = 0;
  bytesPerUnit_ = 1024;
  while (unit + 1 < std::size(kUnits) &&
         static_cast<double>(largest.bytes + extraBytes_) >= 2048 * bytesPerUnit_) {
    ++unit;
    bytesPerUnit_ *= 1024;
  }
  canvas().xAxis->setLabel(
      QString(withCache_ ? "Export and KV cache (%1)" : "Export (%1)").arg(kUnits[unit]));
  const double left = coordinatesOf(smallest).x();
  const double right = coordinatesOf(largest).x();
  const double margin = std::max(0.03 * (right - left), 0.002 * right);
  canvas().xAxis->setRange(left - margin, right + 2 * margin);
  canvas().yAxis->setRange(best.loss / 1.6, worst.loss * 1.6);
}

void BudgetPlot::draw() {
  if (frontier_.empty()) return;
  fitAxes();

  QVector<QCPGraphData> points;
  for (const Cost& cost : frontier_) points << QCPGraphData(coordinatesOf(cost).x(), cost.loss);
  canvas().graph()->data()->set(points);
  canvas().graph()->setPen(QPen(theme().accent, 2, isEstimate_ ? Qt::DotLine : Qt::SolidLine));

  Legend key{isEstimate_ ? LegendEntry{"Estimate", Mark::Dashes, theme().accent}
                         : LegendEntry{"Planned", Mark::Line, theme().accent}};
  for (const Baseline& baseline : baselines_) {
    const LegendEntry look = lookOf(baseline.kind);
    if (std::ranges::count(key, look) == 0) key.push_back(look);
  }
  for (const Rival& rival : rivals_) {
    if (std::ranges::count(key, lookOf(rival)) == 0) key.push_back(lookOf(rival));
  }
  if (pinned_) key.push_back({kPinnedName, Mark::Frame});
  if (current_)
    key.push_back({pinned_ ? kCurrentName : "Current setting", Mark::Dot, okabe_ito::kOrange});
  setLegend(std::move(key));
}

void BudgetPlot::paint(QPainter& painter) const {
  paintNames(painter);
  for (const Baseline& baseline : baselines_) {
    const LegendEntry look = lookOf(baseline.kind);
    paintMark(painter, pointOf(baseline.cost), look.mark, look.color, kMarkRadius);
  }
  if (pinned_) paintPinned(painter, pointOf(*pinned_));
  if (current_) paintPick(painter, pointOf(*current_));
  for (const Rival& rival : rivals_) {
    const LegendEntry look = lookOf(rival);
    paintMark(painter, pointOf(rival.cost), look.mark, look.color, kMarkRadius + 2);
  }
}

/// The tooltip has those that find no room.
void BudgetPlot::paintNames(QPainter& painter) const {
  LabelPlacer placer(plotArea());
  for (const Baseline& baseline : baselines_)
    placer.keepClear(pointOf(baseline.cost), kMarkRadius + 3);
  for (const Rival& rival : rivals_) placer.keepClear(pointOf(rival.cost), kNearPixels);
  for (const auto& setting : {current_, pinned_}) {
    if (setting) placer.keepClear(pointOf(*setting), kNearPixels);
  }
  for (std::size_t i = 1; i < frontier_.size(); ++i) {
    placer.keepClear(QRectF(pointOf(frontier_[i - 1]), pointOf(frontier_[i]))
                         .normalized()
                         .adjusted(-2, -2, 2, 2));
  }
  painter.setRenderHint(QPainter::Antialiasing);
  const auto write = [&](const QString& name, const Cost& at, QColor leader, QColor text) {
    const auto place = placer.place(pointOf(at), painter.fontMetrics().size(0, name));
    if (!place) return;
    painter.setPen(withOpacity(leader, 0.7F));
    if (!place->leader.isNull()) painter.drawLine(place->leader);
    painter.setPen(text);
    painter.drawText(place->box, Qt::AlignCenter | Qt::TextDontClip, name);
  };
  // Files and presets are what people compare with, so single schemes give way to them.
  for (const Rival& rival : rivals_) {
    write(painter.fontMetrics().elidedText(rival.name, Qt::ElideLeft, plotArea().width() / 3),
          rival.cost, lookOf(rival).color, theme().text);
  }
  const bool hasPresets =
      std::ranges::count(baselines_, Baseline::Kind::Preset, &Baseline::kind) > 0;
  for (const Baseline& baseline : baselines_) {
    if (hasPresets && baseline.kind != Baseline::Kind::Preset) continue;
    write(toQString(baseline.name), baseline.cost, lookOf(baseline.kind).color, theme().muted);
  }
}

const Baseline* BudgetPlot::baselineNear(QPointF point) const {
  const auto distance = [&](const Baseline& to) {
    return QLineF(pointOf(to.cost), point).length();
  };
  const auto nearest = std::ranges::min_element(baselines_, {}, distance);
  return nearest != baselines_.end() && distance(*nearest) < kNearPixels ? &*nearest : nullptr;
}

/// On a mark, it asks for the best plan of just that size.
void BudgetPlot::pick(QPointF point) {
  if (frontier_.empty()) return;
  const Baseline* baseline = baselineNear(point);
  const std::int64_t bytes =
      baseline
          ? baseline->cost.bytes
          : std::llround(canvas().xAxis->pixelToCoord(point.x()) * bytesPerUnit_) - extraBytes_;
  emit picked(std::clamp(bytes, frontier_.front().bytes,
                         std::max(frontier_.back().bytes, baseline ? bytes : 0)));
}

QString BudgetPlot::describe(QPointF point) const {
  QStringList lines;
  const auto addIfNear = [&](const QString& name, const Cost& cost, bool isMeasured = false) {
    if (QLineF(pointOf(cost), point).length() >= kNearPixels) return;
    lines << QString("%1: %2, %3 %4")
                 .arg(name, bytesText(cost.bytes + extraBytes_), isMeasured ? "measured" : "loss",
                      numberText(cost.loss));
  };
  for (const Baseline& baseline : baselines_) addIfNear(toQString(baseline.name), baseline.cost);
  for (const Rival& rival : rivals_) addIfNear(rival.name, rival.cost, rival.isMeasured);
  if (pinned_) addIfNear(kPinnedName, *pinned_);
  if (current_) addIfNear("Current setting", *current_);
  return plainToolTip(lines);
}

}  // namespace quantscope
