#include "widgets/plots/sqnr_plot.h"

#include <qcustomplot.h>

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "engine/analysis/metrics.h"
#include "engine/model/tensor_titles.h"
#include "widgets/common/estimates.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/plots/pinned.h"

namespace quantscope {
namespace {

enum Graph { Overall, Pinned, Stale, Sampled, Fresh, Selected, GraphCount };

/// Each drawing walks all tensors, so arriving results are gathered, the longer the more there are.
constexpr int kThrottleMs = 30;
constexpr std::size_t kTensorsPerThrottleMs = 400;

/// Beyond so many, dots are drawn small and plain.
constexpr std::size_t kManyTensors = 3000;

/// The names of an ONNX graph's constants come first, and they may be most of its tensors.
QCPRange rangeOfTensors(const ResultStore& store) {
  std::size_t first = 0;
  while (first + 1 < store.size() && isGraphConstant(store.model()->catalogue(), store.info(first)))
    ++first;
  const double margin = 0.5 + 0.03 * static_cast<double>(store.size() - first);
  return {static_cast<double>(first) - margin, static_cast<double>(store.size() - 1) + margin};
}

}  // namespace

SqnrPlot::SqnrPlot(const ResultStore& store, const ResultStore& pinned, Selection& selection)
    : Plot("sqnrPlot", "SQNR by layer",
           toQString(sqnrMetric().help) + " Click a dot to select it."),
      store_(store),
      pinned_(pinned),
      selection_(selection) {
  for (int graph = 0; graph < GraphCount; ++graph) {
    canvas().addGraph()->setLineStyle(graph == Overall ? QCPGraph::lsLine : QCPGraph::lsNone);
  }
  canvas().xAxis->setLabel("Tensor, in order of name");
  canvas().yAxis->setLabel("SQNR (dB)");
  canvas().yAxis->ticker()->setTickCount(4);
  tickIndices(*canvas().xAxis);
  canvas().setCursor(Qt::PointingHandCursor);
  setFocusPolicy(Qt::StrongFocus);

  throttle_.setSingleShot(true);
  connect(&throttle_, &QTimer::timeout, this, &SqnrPlot::redraw);
  connect(&store, &ResultStore::changed, this, [this] {
    if (store_.isComplete()) {
      throttle_.stop();
      return redraw();
    }
    if (throttle_.isActive()) return;
    throttle_.start(kThrottleMs + static_cast<int>(store_.size() / kTensorsPerThrottleMs));
  });
  connect(&store, &ResultStore::estimated, this, &SqnrPlot::redraw);
  connect(&selection, &Selection::tensorChanged, this, &SqnrPlot::redraw);
  connect(&canvas(), &QCustomPlot::mousePress, this, [this](const QMouseEvent* event) {
    if (const auto tensor = nearest(event->position())) selection_.selectTensor(tensor);
  });
  connect(&pinned, &ResultStore::changed, this, [this] {
    if (pinned_.isComplete() || !pinned_.model()) redraw();
  });
  redraw();
}

std::optional<QPointF> SqnrPlot::pointOf(std::size_t tensor) const {
  const auto sqnr = sqnrOf(tensor);
  if (!sqnr) return std::nullopt;
  return canvas().graph(Fresh)->coordsToPixels(static_cast<double>(tensor), *sqnr);
}

void SqnrPlot::draw() {
  std::array<QVector<QCPGraphData>, GraphCount> points;
  double lowest = std::numeric_limits<double>::infinity();
  double highest = -lowest;
  for (std::size_t tensor = 0; tensor < store_.size(); ++tensor) {
    const auto sqnr = sqnrOf(tensor);
    if (!sqnr) continue;
    const QCPGraphData point(static_cast<double>(tensor), *sqnr);
    const Graph fresh = store_.figures(tensor)->sampled ? Sampled : Fresh;
    points[store_.areFiguresStale(tensor) ? Stale : fresh] << point;
    if (tensor == selection_.tensor()) points[Selected] << point;
    lowest = std::min(lowest, *sqnr);
    highest = std::max(highest, *sqnr);
  }
  const bool empty = lowest > highest;
  setPlaceholder(empty ? whyEmpty() : QString());
  setNote(empty ? QString()
                : QString("%1 to %2 dB").arg(lowest, 0, 'f', 1).arg(highest, 0, 'f', 1));
  if (empty) return;

  for (std::size_t tensor = 0; tensor < store_.size(); ++tensor) {
    const ResultPointer pinned = pinnedResult(store_, &pinned_, tensor);
    const auto sqnr = pinned ? pinned->statistics.sqnrDb() : std::nullopt;
    if (!sqnr) continue;
    points[Pinned] << QCPGraphData(static_cast<double>(tensor), *sqnr);
    lowest = std::min(lowest, *sqnr);
    highest = std::max(highest, *sqnr);
  }
  Legend key;
  const bool hasEstimates = !points[Sampled].isEmpty();
  if (!points[Pinned].isEmpty()) {  // A small screen has no room for four long names.
    key = {{hasEstimates ? "A" : kPinnedName, Mark::Cross, theme().muted},
           {hasEstimates ? "B" : kCurrentName, Mark::Dot, theme().accent}};
  }
  if (hasEstimates) key.push_back({"Estimate", Mark::Ring, theme().accent});
  key.push_back({"Overall", Mark::Dashes, theme().muted});
  setLegend(std::move(key));

  const QCPRange across = rangeOfTensors(store_);
  const double margin = std::max(0.08 * (highest - lowest), 0.25);
  canvas().xAxis->setRange(across);
  canvas().yAxis->setRange(lowest - margin, highest + margin);
  if (const auto overall = store_.areTotalFiguresStale()
                               ? std::nullopt
                               : store_.totalFigures()->statistics.sqnrDb()) {
    points[Overall] = {{across.lower, *overall}, {across.upper, *overall}};
  }
  for (int graph = 0; graph < GraphCount; ++graph) {
    canvas().graph(graph)->data()->set(points[static_cast<std::size_t>(graph)], true);
  }

  const bool many = store_.size() > kManyTensors;
  for (const Graph graph : {Stale, Fresh}) {
    const QColor color = withOpacity(theme().accent, graph == Stale ? 0.2F : 0.8F);
    canvas().graph(graph)->setAntialiasedScatters(!many);
    canvas().graph(graph)->setScatterStyle(
        {many ? QCPScatterStyle::ssSquare : QCPScatterStyle::ssCircle, QPen(Qt::transparent),
         QBrush(color), many ? 2.0 : 5.0});
  }
  canvas().graph(Sampled)->setAntialiasedScatters(!many);
  canvas().graph(Sampled)->setScatterStyle(
      {QCPScatterStyle::ssCircle, withOpacity(theme().accent, 0.8F), many ? 2.0 : 4.5});
  canvas().graph(Pinned)->setScatterStyle(
      {QCPScatterStyle::ssCross, theme().muted, many ? 2.0 : 5.0});
  canvas().graph(Overall)->setPen(QPen(theme().faint, 1, Qt::DashLine));
  const bool stale = !points[Selected].isEmpty() && store_.areFiguresStale(*selection_.tensor());
  const float opacity = stale ? kStaleOpacity : 1;
  canvas().graph(Selected)->setScatterStyle({QCPScatterStyle::ssCircle,
                                             QPen(withOpacity(theme().text, opacity), 1.2),
                                             QBrush(withOpacity(okabe_ito::kOrange, opacity)), 9});
}

QString SqnrPlot::describe(QPointF point) const {
  const auto tensor = nearest(point);
  if (!tensor) return {};
  const ResultPointer pinned = pinnedResult(store_, &pinned_, *tensor);
  return plainToolTip({toQString(store_.info(*tensor).name),
                       figureText(sqnrMetric(), sqnrOf(*tensor), store_.figures(*tensor)->sampled),
                       pinned ? QString(kPinnedName) + ": " + sqnrText(pinned->statistics) : ""});
}

void SqnrPlot::keyPressEvent(QKeyEvent* event) {
  const int key = event->key();
  const bool bySqnr = key == Qt::Key_Up || key == Qt::Key_Down;
  if (!bySqnr && key != Qt::Key_Left && key != Qt::Key_Right) return Plot::keyPressEvent(event);
  std::vector<std::size_t> order;
  for (std::size_t tensor = 0; tensor < store_.size(); ++tensor) {
    if (sqnrOf(tensor)) order.push_back(tensor);
  }
  if (bySqnr) std::ranges::stable_sort(order, {}, [this](std::size_t one) { return *sqnrOf(one); });
  if (key == Qt::Key_Left || key == Qt::Key_Down) std::ranges::reverse(order);
  auto next = std::find(order.begin(), order.end(), selection_.tensor());
  next = next == order.end() ? order.begin() : next + 1;
  if (next == order.end()) return;
  selection_.selectTensor(*next);
  announce(*pointOf(*next));
}

std::optional<double> SqnrPlot::sqnrOf(std::size_t tensor) const {
  const TensorResult* figures = store_.figures(tensor);
  return figures ? figures->statistics.sqnrDb() : std::nullopt;
}

std::optional<std::size_t> SqnrPlot::nearest(QPointF point) const {
  std::optional<std::size_t> best;
  double least = std::numeric_limits<double>::infinity();
  for (std::size_t tensor = 0; tensor < store_.size(); ++tensor) {
    const auto dot = pointOf(tensor);
    if (!dot) continue;
    if (const double distance = QPointF::dotProduct(*dot - point, *dot - point); distance < least) {
      least = distance;
      best = tensor;
    }
  }
  return best;
}

QString SqnrPlot::whyEmpty() const {
  if (!store_.isComplete()) return "No results yet.";
  return store_.totals()->quantizedTensors == 0 ? "No tensor is quantized."
                                                : "Every quantized tensor is exact.";
}

}  // namespace quantscope
