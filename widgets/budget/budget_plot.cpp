#include "widgets/budget/budget_plot.h"

#include <qcustomplot.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "widgets/budget/explanations.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

enum Graph { Curve, Uniform, Presets, Current, GraphCount };

constexpr double kNearPixels = 8;
constexpr double kLabelGap = 6;

}  // namespace

BudgetPlot::BudgetPlot()
    : Plot("budgetPlot", "Size against error",
           QString(explain::kLoss) + " Click or drag to plan for a size.") {
  for (const char* name : {"Planned", "One scheme", "llama.cpp preset", "Current setting"}) {
    QCPGraph* graph = canvas().addGraph();
    graph->setName(name);
    // Between two plans there is none better than the smaller.
    graph->setLineStyle(canvas().graphCount() == 1 ? QCPGraph::lsStepLeft : QCPGraph::lsNone);
  }
  canvas().yAxis->setLabel("Loss");
  canvas().yAxis->setScaleType(QCPAxis::stLogarithmic);
  canvas().yAxis->setTicker(QSharedPointer<QCPAxisTickerLog>::create());
  canvas().legend->setVisible(true);
  canvas().setCursor(Qt::PointingHandCursor);
  canvas().setPlottingHint(QCP::phFastPolylines);

  for (const auto signal : {&QCustomPlot::mousePress, &QCustomPlot::mouseMove}) {
    connect(&canvas(), signal, this, [this](const QMouseEvent* event) {
      if (event->buttons() & Qt::LeftButton) pick(event->position());
    });
  }
  connect(&canvas(), &QCustomPlot::afterLayout, this, &BudgetPlot::labelLandmarks);
}

void BudgetPlot::setCurve(std::vector<Cost> frontier, std::vector<Landmark> landmarks) {
  frontier_ = std::move(frontier);
  landmarks_ = std::move(landmarks);
  // A logarithmic axis has no place for no loss, and plain casts would squeeze the rest.
  const std::int64_t most = frontier_.back().bytes + frontier_.back().bytes / 8;
  std::erase_if(frontier_, [](const Cost& cost) { return cost.loss <= 0; });
  std::erase_if(landmarks_, [&](const Landmark& landmark) {
    return landmark.cost.loss <= 0 || landmark.cost.bytes > most;
  });
  message_ = frontier_.empty() ? "No choice of scheme changes the error of this model." : "";
  redraw();
}

void BudgetPlot::showMessage(const QString& message) {
  frontier_.clear();
  landmarks_.clear();
  message_ = message;
  redraw();
}

void BudgetPlot::setExtraBytes(std::int64_t bytes, bool withCache) {
  extraBytes_ = bytes;
  withCache_ = withCache;
  redraw();
}

void BudgetPlot::setCurrent(std::optional<Cost> current) {
  current_ = current && current->loss > 0 ? current : std::nullopt;
  redraw();
}

QPointF BudgetPlot::coordinatesOf(const Cost& cost) const {
  return {static_cast<double>(cost.bytes + extraBytes_) / bytesPerUnit_, cost.loss};
}

QPointF BudgetPlot::pointOf(const Cost& cost) const {
  const QPointF at = coordinatesOf(cost);
  return canvas().graph(Curve)->coordsToPixels(at.x(), at.y());
}

void BudgetPlot::fitAxes() {
  std::vector<Cost> costs = frontier_;
  for (const Landmark& landmark : landmarks_) costs.push_back(landmark.cost);
  if (current_) costs.push_back(*current_);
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
  setPlaceholder(message_);
  if (frontier_.empty()) return;
  fitAxes();

  std::array<QVector<QCPGraphData>, GraphCount> points;
  const auto add = [&](Graph graph, const Cost& cost) {
    const QPointF at = coordinatesOf(cost);
    points[graph] << QCPGraphData(at.x(), at.y());
  };
  for (const Cost& cost : frontier_) add(Curve, cost);
  for (const Landmark& landmark : landmarks_) {
    add(landmark.kind == Landmark::Kind::Preset ? Presets : Uniform, landmark.cost);
  }
  if (current_) add(Current, *current_);
  for (int graph = 0; graph < GraphCount; ++graph) canvas().graph(graph)->removeFromLegend();
  for (int graph = 0; graph < GraphCount; ++graph) {
    const QVector<QCPGraphData>& own = points[static_cast<std::size_t>(graph)];
    canvas().graph(graph)->data()->set(own);
    if (!own.isEmpty()) canvas().graph(graph)->addToLegend();
  }

  const Theme& colors = theme();
  canvas().graph(Curve)->setPen(QPen(colors.accent, 2));
  canvas().graph(Uniform)->setScatterStyle(
      {QCPScatterStyle::ssSquare, QPen(okabe_ito::kGreen), QBrush(okabe_ito::kGreen), 6});
  canvas().graph(Presets)->setScatterStyle(
      {QCPScatterStyle::ssDiamond, QPen(okabe_ito::kPurple), QBrush(okabe_ito::kPurple), 9});
  canvas().graph(Current)->setScatterStyle(
      {QCPScatterStyle::ssCircle, QPen(colors.text, 1.2), QBrush(okabe_ito::kOrange), 11});
  canvas().legend->setBrush(colors.surface);
  canvas().legend->setBorderPen(QPen(colors.line));
  canvas().legend->setTextColor(colors.text);
  canvas().legend->setFont(scaledFont(0.85));
}

/// A name goes to the first side of its mark that is free. The tooltip has those that find none.
void BudgetPlot::labelLandmarks() {
  canvas().clearItems();
  const QFont font = scaledFont(0.8);
  QList<QRectF> taken = {canvas().legend->outerRect()};
  for (const Landmark& landmark : landmarks_) {
    taken << QRectF(pointOf(landmark.cost) - QPointF(3, 3), QSizeF(6, 6));
  }
  for (std::size_t i = 1; i < frontier_.size(); ++i) {
    taken << QRectF(pointOf(frontier_[i - 1]), pointOf(frontier_[i])).adjusted(-1, -1, 1, 1);
  }
  for (const Landmark& landmark : landmarks_) {
    const QString name = toQString(landmark.name);
    const QSizeF size = QFontMetricsF(font).size(0, name);
    const QPointF mark = pointOf(landmark.cost);
    for (const QPointF offset :
         {QPointF(kLabelGap, -size.height() / 2), QPointF(kLabelGap / 2, -size.height() - 4),
          QPointF(-size.width() / 2, -size.height() - 4),
          QPointF(-size.width() - kLabelGap, -size.height() / 2), QPointF(-size.width() - 2, 4)}) {
      const QRectF place(mark + offset, size);
      if (!QRectF(canvas().axisRect()->rect()).contains(place) ||
          std::ranges::any_of(taken,
                              [&](const QRectF& other) { return other.intersects(place); })) {
        continue;
      }
      taken << place;
      auto* label = new QCPItemText(&canvas());
      label->position->setType(QCPItemPosition::ptAbsolute);
      label->position->setCoords(place.center());
      label->setText(name);
      label->setFont(font);
      label->setColor(theme().muted);
      break;
    }
  }
}

const Landmark* BudgetPlot::landmarkNear(QPointF point) const {
  const Landmark* nearest = nullptr;
  double least = kNearPixels;
  for (const Landmark& landmark : landmarks_) {
    if (const double distance = QLineF(pointOf(landmark.cost), point).length(); distance < least) {
      least = distance;
      nearest = &landmark;
    }
  }
  return nearest;
}

/// On a mark, it asks for the best plan of just that size.
void BudgetPlot::pick(QPointF point) {
  if (frontier_.empty()) return;
  const Landmark* landmark = landmarkNear(point);
  const std::int64_t bytes =
      landmark
          ? landmark->cost.bytes
          : std::llround(canvas().xAxis->pixelToCoord(point.x()) * bytesPerUnit_) - extraBytes_;
  emit picked(std::clamp(bytes, frontier_.front().bytes,
                         std::max(frontier_.back().bytes, landmark ? bytes : 0)));
}

QString BudgetPlot::describe(QPointF point) const {
  QStringList lines;
  for (const Landmark& landmark : landmarks_) {
    if (QLineF(pointOf(landmark.cost), point).length() >= kNearPixels) continue;
    lines << QString("%1: %2, loss %3")
                 .arg(toQString(landmark.name), bytesText(landmark.cost.bytes + extraBytes_),
                      numberText(landmark.cost.loss));
  }
  return lines.isEmpty() ? QString() : plainToolTip(lines);
}

}  // namespace quantscope
