#include "widgets/quality/depth_plot.h"

#include <qcustomplot.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

QString stateErrorText(double error) { return numberText(100 * error) + '%'; }

void drawDepths(QCPGraph& graph, const std::vector<double>& errors, const QPen& pen,
                QCPScatterStyle::ScatterShape shape) {
  QVector<QCPGraphData> points;
  for (const double error : errors) {
    points << QCPGraphData(static_cast<double>(points.size()), 100 * error);
  }
  graph.data()->set(points, true);
  graph.setPen(pen);
  graph.setScatterStyle({shape, pen.color(), 4});
}

}  // namespace

DepthPlot::DepthPlot()
    : Plot("depthPlot", "Error by depth",
           "‖h − ĥ‖ / ‖h‖ for the hidden state h, after the embedding (0) and after each layer. A "
           "steep rise shows where the damage enters.") {
  canvas().addGraph();
  canvas().addGraph();
  canvas().xAxis->setLabel("Layers passed");
  canvas().yAxis->setLabel("Hidden state (%)");
  canvas().yAxis->ticker()->setTickCount(3);
  tickIndices(*canvas().xAxis);
  setFocusPolicy(Qt::StrongFocus);
  redraw();
}

void DepthPlot::setErrors(std::vector<double> current, std::vector<double> pinned) {
  if (current == current_ && pinned == pinned_) return;
  current_ = std::move(current);
  pinned_ = std::move(pinned);
  redraw();
}

void DepthPlot::draw() {
  setPlaceholder(current_.empty() ? "No hidden states yet." : "");
  setNote(current_.empty() ? "" : stateErrorText(current_.back()) + " at the end");
  if (current_.empty()) return;
  setLegend(pinned_.empty() ? Legend()
                            : Legend{{kPinnedName, Mark::Cross, theme().muted},
                                     {kCurrentName, Mark::Dot, theme().accent}});
  const QColor color = withOpacity(theme().accent, isStale() ? kStaleOpacity : 1);
  drawDepths(*canvas().graph(0), pinned_, QPen(theme().muted, 1, Qt::DashLine),
             QCPScatterStyle::ssCross);
  drawDepths(*canvas().graph(1), current_, QPen(color), QCPScatterStyle::ssDisc);

  double highest = std::max(std::ranges::max(current_), 1e-6);
  if (!pinned_.empty()) highest = std::max(highest, std::ranges::max(pinned_));
  canvas().xAxis->setRange(-0.5, static_cast<double>(current_.size()) - 0.5);
  canvas().yAxis->setRange(0, 108 * highest);
}

QString DepthPlot::describe(QPointF point) const {
  const std::int64_t depth = std::llround(toCoordinates(point).x());
  if (depth < 0 || depth >= std::ssize(current_)) return {};
  const auto at = static_cast<std::size_t>(depth);
  return plainToolTip(
      {depth == 0 ? "After the embedding" : "After " + countText(depth, "layer"),
       stateErrorText(current_[at]),
       at < pinned_.size() ? QString(kPinnedName) + ": " + stateErrorText(pinned_[at]) : ""});
}

void DepthPlot::keyPressEvent(QKeyEvent* event) {
  const int key = event->key();
  if (current_.empty() || (key != Qt::Key_Left && key != Qt::Key_Right)) {
    return Plot::keyPressEvent(event);
  }
  announced_ = std::clamp<std::ptrdiff_t>(announced_ + (key == Qt::Key_Left ? -1 : 1), 0,
                                          std::ssize(current_) - 1);
  announce(toPixel(static_cast<double>(announced_),
                   100 * current_[static_cast<std::size_t>(announced_)]));
}

}  // namespace quantscope
