#include "widgets/bytes/code_strip.h"

#include <QKeyEvent>
#include <QMouseEvent>
#include <QPainter>
#include <algorithm>

#include "widgets/common/labels.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr int kStripCellPadding = 8;
constexpr int kStripGap = 12;

}  // namespace

CodeStrip::CodeStrip(PackedPages& pages, const BitMarks& marks) : pages_(pages), marks_(marks) {
  setObjectName("codeStrip");
  setAccessibleName("How the picked weight follows from its code");
  setFixedHeight(fontMetrics().height() + 6);
  setFocusPolicy(Qt::StrongFocus);
  setCursor(Qt::PointingHandCursor);
  hide();
  connect(&pages, &PackedPages::arrived, this, &CodeStrip::refresh);
}

void CodeStrip::refresh() {
  const Layout* layout = pages_.layout();
  if (!layout) return;
  setVisible(sharesCodes(layout->scheme()));
  if (isHidden()) {
    shown_ = {};
    current_ = false;
    return;
  }
  std::optional<Derivation> found =
      derivationOf(*layout, marks_.weight,
                   [this](int plane, std::int64_t offset) { return pages_.byteAt(plane, offset); });
  current_ = found.has_value();
  if (found) {
    shown_ = std::move(*found);
    arrange();
    setAccessibleDescription(toQString(shown_.strips.front().label + ": " + shown_.result));
    setToolTip(plainToolTip({toQString(shown_.result), toQString(shown_.explanation),
                             "Click a cell to pick its weight, or use Left and Right."}));
  }
  update();
}

std::optional<Derivation> CodeStrip::derivation() const {
  return current_ ? std::optional(shown_) : std::nullopt;
}

/// Labels and numbers get the room of their widest, so that the cells hold still.
void CodeStrip::arrange() {
  const QFontMetrics digits(monospaceFont());
  const bool ofNumbers = pages_.layout()->fields().front().weightsPerItem > 1;
  boxes_.clear();
  int left = 0;
  for (const Derivation::Strip& strip : shown_.strips) {
    QString label = toQString(strip.label);
    if (label.back().isDigit() && !hasDigits(pages_.layout()->scheme())) {
      label = label.section(' ', 0, -2) + (ofNumbers ? " 0000" : " 000");
    }
    const int width = fontMetrics().horizontalAdvance(label) + kStripCellPadding;
    Boxes& boxes = boxes_.emplace_back(Boxes{{left, 0, width, height()}});
    left += width;
    const qsizetype least = ofNumbers && strip.field == 0 ? 2 : 1;
    for (const Derivation::Cell& cell : strip.cells) {
      const auto count = static_cast<int>(std::max(toQString(cell.text).size(), least));
      boxes.cells.emplace_back(left, 0, count * digits.horizontalAdvance('0') + kStripCellPadding,
                               height());
      left += boxes.cells.back().width() + 1;
    }
    left += kStripGap;
  }
}

void CodeStrip::paintEvent(QPaintEvent*) {
  if (shown_.strips.empty()) return;
  QPainter painter(this);
  if (marks_.stale || !current_) painter.setOpacity(kStaleOpacity);
  for (std::size_t i = 0; i < boxes_.size(); ++i) {
    painter.setFont(font());
    painter.setPen(hasFocus() ? theme().accent : theme().muted);
    painter.drawText(boxes_[i].label, Qt::AlignVCenter, toQString(shown_.strips[i].label));
    paintCells(painter, shown_.strips[i], boxes_[i]);
  }
  const QRect rest = rect().adjusted(boxes_.back().cells.back().right() + kStripGap, 0, 0, 0);
  painter.setFont(font());
  painter.setPen(theme().text);
  painter.drawText(
      rest, Qt::AlignVCenter,
      fontMetrics().elidedText(toQString(shown_.result), Qt::ElideRight, rest.width()));
}

void CodeStrip::paintCells(QPainter& painter, const Derivation::Strip& strip,
                           const Boxes& boxes) const {
  using enum Derivation::Use;
  painter.setFont(monospaceFont());
  const QColor color = fieldColor(strip.field);
  QRect window;
  for (std::size_t i = 0; i < strip.cells.size(); ++i) {
    const Derivation::Use use = strip.cells[i].use;
    painter.fillRect(boxes.cells[i], withOpacity(color, use == Own      ? 1
                                                        : use == Shared ? 0.5F
                                                                        : 0.16F));
    painter.setPen(use == Own ? QColor(Qt::black) : theme().text);
    painter.drawText(boxes.cells[i], Qt::AlignCenter, toQString(strip.cells[i].text));
    if (use != None) window |= boxes.cells[i];
  }
  painter.setPen(theme().text);
  painter.drawRect(window.adjusted(0, 0, -1, -1));
}

void CodeStrip::mousePressEvent(QMouseEvent* event) {
  for (std::size_t strip = 0; strip < shown_.strips.size(); ++strip) {
    for (std::size_t cell = 0; cell < boxes_[strip].cells.size(); ++cell) {
      if (boxOf(strip, cell).contains(event->pos()))
        return pick(shown_.strips[strip].cells[cell].weight);
    }
  }
}

void CodeStrip::keyPressEvent(QKeyEvent* event) {
  if (event->key() == Qt::Key_Left) return pick(shown_.previous);
  if (event->key() == Qt::Key_Right) return pick(shown_.next);
  event->ignore();
}

void CodeStrip::pick(std::int64_t weight) {
  if (current_ && weight >= 0) emit picked(weight);
}

}  // namespace quantscope
