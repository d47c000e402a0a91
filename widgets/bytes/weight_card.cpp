#include "widgets/bytes/weight_card.h"

#include <QPainter>
#include <algorithm>
#include <numeric>
#include <ranges>

#include "engine/inspect/shared_codes.h"
#include "engine/model/act_order.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr int kCardPadding = 10;
constexpr int kHeadLines = 3;  // Title, subtitle and headings.

/// More than any card has room for.
std::vector<std::int64_t> firstOf(Range weights) {
  constexpr std::int64_t kMost = 128;
  std::vector<std::int64_t> first(std::min(weights.size(), kMost));
  std::iota(first.begin(), first.end(), weights.begin);
  return first;
}

}  // namespace

WeightCard::WeightCard(PackedPages& pages, const BitMarks& marks) : pages_(pages), marks_(marks) {
  setObjectName("weightCard");
  setAccessibleName("The weight under the mouse, or the picked one");
  setLook(this, "inset");
  setFixedWidth(fontMetrics().horizontalAdvance('0') * 44);
  setMinimumHeight(5 * lineHeight() + 2 * kCardPadding);
  connect(&pages, &PackedPages::arrived, this, qOverload<>(&QWidget::update));
}

void WeightCard::setShape(std::vector<std::int64_t> shape, std::shared_ptr<const ActOrder> order) {
  shape_ = std::move(shape);
  order_ = std::move(order);
}

std::int64_t WeightCard::weightAt(std::int64_t place) const {
  return order_ ? order_->weightAt(place) : place;
}

WeightCard::Content WeightCard::content() const {
  const Layout* layout = pages_.layout();
  if (!layout) return {};
  if (marks_.hovered) return hoveredContent(*marks_.hovered);
  const std::int64_t weight = weightAt(marks_.weight);
  QString place = "Index " + countText(weight);
  if (layout->blockCount() > 1) place += ", in block " + countText(layout->blockOf(marks_.weight));
  if (order_) place += " by g_idx";
  return {"Weight " + positionText(shape_, weight), place, rowsOf({marks_.weight})};
}

WeightCard::Content WeightCard::hoveredContent(const StoredBit& bit) const {
  const Layout& layout = *pages_.layout();
  if (bit.field < 0) return {"Padding of block " + countText(bit.block), "Belongs to no weight"};
  const Field& field = layout.fields()[static_cast<std::size_t>(bit.field)];
  const Plane& plane = planeOf(layout, field);

  QString title = capitalized(toQString(field.name));
  const bool ownBlock = !plane.tensorWide && plane.blocksPerRecord * bit.rows == 1;
  if (ownBlock && layout.blockCount() > 1) title += " of block " + countText(bit.block);
  const auto value = storedValue(
      layout, bit, [this](int index, std::int64_t offset) { return pages_.byteAt(index, offset); });
  const QString symbols = value ? toQString(symbolsOf(layout, field, *value)) : "";
  if (field.role == Role::Code && hasDigits(layout.scheme())) {
    const std::vector<std::int64_t> weights = weightsOfDigits(bit.weights.begin);
    return {title + (value ? ": " + symbols : ""),
            QString("%1, %2 apart, from %3")
                .arg(countText(std::ssize(weights), "weight"))
                .arg(weights[1] - weights[0])
                .arg(positionText(shape_, weights[0])),
            rowsOf(weights)};
  }
  title += QString(", bit %1").arg(bit.shift);
  if (value && field.role != Role::Code && field.role != Role::Multiplier) {
    title += " (stores " + (symbols.isEmpty() ? numberText(*value, 4) : symbols) + ")";
  }
  if (field.role == Role::Level) return {title, "Of every weight with code " + countText(bit.item)};

  const QString first = positionText(shape_, weightAt(bit.weights.begin));
  const std::int64_t count = bit.weights.size() * bit.rows;
  if (order_ && count > 1) {
    return {title, countText(count, "weight") + " of one group in g_idx, from " + first,
            rowsOf(firstOf(bit.weights))};
  }
  return {title,
          count == 1 ? "Weight " + first
                     : countText(count, "weight") + ": " + first + " to " +
                           positionText(shape_, lastWeightOf(layout, bit)),
          rowsOf(firstOf(bit.weights))};
}

std::vector<QStringList> WeightCard::rowsOf(const std::vector<std::int64_t>& weights) const {
  const bool single = weights.size() == 1;
  const int digits = single ? 6 : 3;
  const int room = std::max(2, (height() - 2 * kCardPadding) / lineHeight() - kHeadLines);
  const Layout& layout = *pages_.layout();
  const int codeBits = layout.fieldWith(Role::Code)->bits;
  const bool scaled = layout.fieldWith(Role::Scale) != nullptr;

  std::vector<QStringList> rows;
  for (const std::int64_t at : weights | std::views::take(room)) {
    const auto weight = pages_.weightAt(at);
    if (!weight) break;
    const Reading& reading = weight->reading;
    QStringList headings;
    QStringList cells;
    const auto add = [&](const QString& heading, const QString& cell) {
      headings << heading;
      cells << cell;
    };
    const QString binary = QString::number(reading.code, 2).rightJustified(codeBits, '0');
    if (!single) add("", '+' + QString::number(at - weights.front()));
    if (layout.codeCount() > 0) {
      const bool spelt =
          single && !hasDigits(layout.scheme()) && layout.fields().front().weightsPerItem == 1;
      add(capitalized(toQString(codeNameOf(layout.scheme()))),
          QString::number(numberOfCode(layout.scheme(), reading.code)) +
              (spelt ? " = " + binary + "₂" : ""));
    } else {
      add("Bits", "0x" + QString::number(reading.code, 16).rightJustified(codeBits / 4, '0'));
    }
    if (scaled) add("Scale", numberText(reading.scale, digits));
    if (reading.offset) add("Offset", numberText(*reading.offset, digits));
    add("Original", numberText(weight->original, digits));
    add("Decoded", numberText(reading.decoded, digits));
    if (single) add("Error", numberText(double{weight->original} - reading.decoded));
    if (rows.empty()) rows.push_back(headings);
    rows.push_back(cells);
  }
  return rows;
}

int WeightCard::lineHeight() const { return fontMetrics().height() + 3; }

void WeightCard::paintEvent(QPaintEvent* event) {
  QFrame::paintEvent(event);
  const Content shown = content();
  QPainter painter(this);
  if (marks_.stale) painter.setOpacity(kStaleOpacity);
  QRect line(kCardPadding, kCardPadding - 2, width() - 2 * kCardPadding, lineHeight());
  const auto write = [&](const QString& text, const QColor& color, const QFont& font) {
    painter.setFont(font);
    painter.setPen(color);
    painter.drawText(line, Qt::AlignVCenter,
                     QFontMetrics(font).elidedText(text, Qt::ElideRight, line.width()));
    line.translate(0, lineHeight());
  };
  write(shown.title, theme().text, scaledFont(1, true));
  write(shown.subtitle, theme().muted, font());
  line.translate(0, 4);
  if (shown.rows.empty()) return;
  if (shown.rows.front().front().isEmpty()) {
    paintTable(painter, line, shown.rows);
  } else {
    paintList(painter, line, shown.rows);
  }
}

void WeightCard::paintList(QPainter& painter, QRect line,
                           const std::vector<QStringList>& rows) const {
  // Where one column is too long there are two: what is stored, and what it stands for.
  const QStringList& headings = rows.front();
  const bool split = line.top() + headings.size() * lineHeight() > height();
  const qsizetype inFirst = split ? headings.size() - 3 : headings.size();
  if (split) {
    painter.setFont(scaledFont(0.92));
    line.setWidth(line.width() / 2 - kCardPadding);
  }
  for (qsizetype at = 0; at < headings.size(); ++at) {
    const bool first = at < inFirst;
    const QRect cell = line.translated(first ? 0 : line.width() + 2 * kCardPadding,
                                       static_cast<int>(first ? at : at - inFirst) * lineHeight());
    painter.setPen(theme().muted);
    painter.drawText(cell, Qt::AlignVCenter, headings[at]);
    painter.setPen(theme().text);
    painter.drawText(cell, Qt::AlignVCenter | Qt::AlignRight, rows.back()[at]);
  }
}

void WeightCard::paintTable(QPainter& painter, QRect line,
                            const std::vector<QStringList>& rows) const {
  painter.setFont(scaledFont(0.92));
  QList<int> widths(rows.front().size(), 0);
  for (const QStringList& row : rows) {
    for (qsizetype at = 0; at < row.size(); ++at) {
      widths[at] = std::max(widths[at], painter.fontMetrics().horizontalAdvance(row[at]));
    }
  }
  const int gap = (line.width() - std::accumulate(widths.begin(), widths.end(), 0)) /
                  static_cast<int>(widths.size() - 1);
  for (const QStringList& row : rows) {
    int left = line.left();
    for (qsizetype at = 0; at < row.size(); ++at) {
      painter.setPen(&row == &rows.front() || at == 0 ? theme().muted : theme().text);
      painter.drawText(QRect(left, line.top(), widths[at], line.height()),
                       Qt::AlignVCenter | Qt::AlignRight | Qt::TextDontClip, row[at]);
      left += widths[at] + gap;
    }
    line.translate(0, lineHeight());
  }
}

}  // namespace quantscope
