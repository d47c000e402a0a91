#include "widgets/explore/block_plot.h"

#include <qcustomplot.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/inspect/blocks.h"
#include "engine/inspect/scan.h"
#include "engine/inspect/shared_codes.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

/// Levels beyond so many times the block's own span, as under a scale that it shares with larger
/// weights, would flatten it.
constexpr double kFarthestLevel = 1;

QColor errorColor(float error) { return error < 0 ? okabe_ito::kBlue : okabe_ito::kOrange; }

}  // namespace

BlockPlot::BlockPlot(Selection& selection, PackedPages& pages)
    : Plot("blockPlot", "Block",
           "The block of the picked weight. Each original is rounded to one of the levels that the "
           "block's scale gives; the stem between them is its error, orange where w − ŵ is "
           "positive and blue where negative. A lattice's weights share their choice, so one may "
           "miss its nearest level, and a trellis has no levels, as it rounds after a rotation. "
           "Click a weight, or use Left and Right; Page Up and "
           "Page Down go from block to block."),
      selection_(selection),
      pages_(pages) {
  setFocusPolicy(Qt::StrongFocus);
  canvas().setCursor(Qt::PointingHandCursor);
  canvas().yAxis->grid()->setVisible(false);
  canvas().yAxis->ticker()->setTickCount(4);
  canvas().yAxis->setLabel("w");
  canvas().xAxis->setLabel("Weight");
  tickIndices(*canvas().xAxis);
  connect(&selection, &Selection::weightPicked, this, &BlockPlot::follow);
  connect(&pages, &PackedPages::arrived, this, &BlockPlot::follow);
  setMessage("No tensor is selected.");
}

void BlockPlot::setMessage(const QString& message) {
  message_ = message;
  if (message.isEmpty()) return follow();
  setPlaceholder(message);
  if (!result_) return;
  content_ = {};
  result_.reset();
  redraw();
}

void BlockPlot::setPinned(Range weights, std::vector<float> decoded) {
  pinnedWeights_ = weights;
  pinned_ = std::move(decoded);
  redraw();
}

void BlockPlot::follow() {
  if (!isVisible() || !message_.isEmpty() || !pages_.layout()) return;
  const Range weights = Blocks(*pages_.layout()).around(selection_.weight());
  if (weights == content_.weights && pages_.result() == result_) return redrawOverlay();
  auto content = contentOf(weights);
  if (!content) return;  // The block before stays until the pages arrive.
  content_ = std::move(*content);
  result_ = pages_.result();
  setPlaceholder({});

  const Layout& layout = *pages_.layout();
  codeName_ = capitalized(toQString(codeNameOf(layout.scheme())));
  scheme_ = layout.scheme();
  const std::int64_t block = layout.blockOf(weights.begin);
  const bool whole = layout.weightsOf(block) == weights;
  setNote(whole ? QString("%1 of %2, with %3")
                      .arg(countText(block), countText(layout.blockCount()),
                           countText(weights.size(), "weight"))
                : "weights " + countText(weights.begin) + " to " + countText(weights.end - 1));
  redraw();
  emit blockChanged();
}

std::optional<BlockPlot::Content> BlockPlot::contentOf(Range weights) const {
  const Layout& layout = *pages_.layout();
  Content content{weights};
  for (std::int64_t weight = weights.begin; weight < weights.end; ++weight) {
    const auto value = pages_.weightAt(weight);
    if (!value) return std::nullopt;
    content.values.push_back(*value);
  }
  const auto levels = codeLevelsOf(
      layout, [this](int plane, std::int64_t offset) { return pages_.byteAt(plane, offset); });
  if (!levels) return std::nullopt;
  if (levels->empty()) return content;

  Blocks(layout, weightsPerScale(layout)).forEach(weights, [&](Range, Range part) {
    const Reading& reading = content.values[part.begin - weights.begin].reading;
    Group& group = content.groups.emplace_back(Group{part});
    for (const float level : *levels) {
      const float value = level * reading.scale + reading.offset.value_or(0);
      if (std::isfinite(value)) group.levels.push_back(value);
    }
  });
  return content;
}

void BlockPlot::draw() {
  Legend legend{{"original", Mark::Ring}, {"decoded", Mark::Dot, theme().accent}};
  if (!content_.groups.empty()) legend.push_back({"levels", Mark::Line, theme().faint});
  if (showsPinned())
    legend.push_back({QString("decoded under ") + kPinnedName, Mark::Cross, okabe_ito::kPurple});
  setLegend(std::move(legend));
  if (content_.values.empty()) return setNote({});

  QCPRange heights(0, 0);
  for (const auto& [original, reading] : content_.values) {
    for (const float value : {original, reading.decoded}) {
      if (std::isfinite(value)) heights.expand(value);
    }
  }
  for (std::size_t at = 0; showsPinned() && at < pinned_.size(); ++at) heights.expand(pinned_[at]);
  const double reach = kFarthestLevel * heights.size();
  const QCPRange near(heights.lower - reach, heights.upper + reach);
  for (const Group& group : content_.groups) {
    for (const float level : group.levels) {
      if (near.contains(level)) heights.expand(level);
    }
  }
  const double margin = heights.size() > 0 ? 0.06 * heights.size() : 1;
  canvas().yAxis->setRange(heights.lower - margin, heights.upper + margin);
  canvas().xAxis->setRange(-0.5, static_cast<double>(content_.weights.size()) - 0.5);
}

void BlockPlot::paintLevels(QPainter& painter) const {
  const QCPRange heights = canvas().yAxis->range();
  for (const Group& group : content_.groups) {
    // Levels too close to tell apart become a tint.
    const double spacing = plotArea().height() / static_cast<double>(group.levels.size() + 1);
    painter.setPen(withOpacity(theme().faint, spacing < 3 ? 0.2F : 0.6F));
    const auto left = static_cast<double>(group.weights.begin - content_.weights.begin);
    const double right = left + static_cast<double>(group.weights.size());
    for (const float level : group.levels) {
      if (!heights.contains(level)) continue;
      painter.drawLine(toPixel(left - 0.5, level), toPixel(right - 0.5, level) - QPointF(1, 0));
    }
  }
}

void BlockPlot::paint(QPainter& painter) const {
  if (isStale()) painter.setOpacity(kStaleOpacity);
  paintLevels(painter);
  const auto count = static_cast<double>(content_.values.size());
  const double radius = std::clamp(0.4 * plotArea().width() / count, 1.3, 3.5);
  for (std::size_t at = 0; at < content_.values.size(); ++at) {
    const auto& [original, reading] = content_.values[at];
    if (!std::isfinite(original - reading.decoded)) continue;
    const auto x = static_cast<double>(at);
    const QPointF before = toPixel(x, original);
    const QPointF after = toPixel(x, reading.decoded);
    painter.fillRect(
        QRectF(before - QPointF(radius / 3, 0), after + QPointF(radius / 3, 0)).normalized(),
        errorColor(original - reading.decoded));
    if (showsPinned())
      paintMark(painter, toPixel(x, pinned_[at]), Mark::Cross, okabe_ito::kPurple, 0.8 * radius);
    paintMark(painter, after, Mark::Dot, theme().accent, 0.75 * radius);
    paintMark(painter, before, Mark::Ring, theme().text, radius);
  }
}

void BlockPlot::paintOverlay(QPainter& painter) const {
  if (!content_.weights.contains(selection_.weight())) return;
  const auto x = static_cast<double>(selection_.weight() - content_.weights.begin);
  const QRectF all = plotArea();
  const QRectF band(QPointF(toPixel(x - 0.5, 0).x(), all.top()),
                    QPointF(toPixel(x + 0.5, 0).x(), all.bottom()));
  if (isStale()) painter.setOpacity(kStaleOpacity);
  painter.fillRect(band, withOpacity(okabe_ito::kOrange, 0.2F));
  paintPick(painter, {band.center().x(), band.bottom()});
}

std::optional<std::int64_t> BlockPlot::positionAt(QPointF point) const {
  const std::int64_t position = std::llround(toCoordinates(point).x());
  return Range{0, content_.weights.size()}.contains(position) ? std::optional(position)
                                                              : std::nullopt;
}

QString BlockPlot::describe(QPointF point) const {
  const auto position = positionAt(point);
  if (!position) return {};
  const auto& [original, reading] = content_.values[*position];
  return plainToolTip(
      {QString("Weight %1 of the block").arg(*position), "Original: " + numberText(original, 6),
       "Decoded: " + numberText(reading.decoded, 6),
       codeName_ + ": " + QString::number(numberOfCode(scheme_, reading.code)),
       showsPinned() ? QString(kPinnedName) + ": " + numberText(pinned_[*position], 6) : ""});
}

void BlockPlot::keyPressEvent(QKeyEvent* event) {
  const int key = event->key();
  const std::int64_t step =
      (key == Qt::Key_Right) - (key == Qt::Key_Left) +
      ((key == Qt::Key_PageDown) - (key == Qt::Key_PageUp)) * content_.weights.size();
  if (step == 0 || !result_ || !pages_.layout()) return Plot::keyPressEvent(event);
  selection_.pickWeight(std::clamp<std::int64_t>(selection_.weight() + step, 0,
                                                 pages_.layout()->matrix().size() - 1));
  announce(toPixel(static_cast<double>(selection_.weight() - content_.weights.begin), 0));
}

void BlockPlot::press(QPointF point) {
  const auto position = positionAt(point);
  if (!position || result_ != pages_.result()) return;
  selection_.pickWeight(content_.weights.begin + *position);
}

}  // namespace quantscope
