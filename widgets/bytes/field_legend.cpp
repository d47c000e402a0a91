#include "widgets/bytes/field_legend.h"

#include <QPainter>

#include "engine/analysis/stored_bit.h"
#include "engine/inspect/shared_codes.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr int kSwatch = 9;
constexpr int kEntryIndent = kSwatch + 5;
constexpr int kEntryGap = 12;

QString sizeText(const Layout& layout, const Field& field) {
  const Plane& plane = planeOf(layout, field);
  if (field.role == Role::Code && hasDigits(layout.scheme()))
    return "256 in base 3, five to a byte";
  if (layout.fieldWith(Role::InputScale) && field.role != Role::Multiplier) {
    if (field.role == Role::Code) return "256 × " + countText(field.bits, "bit") + " per tile";
    return countText(field.bits, "bit") + (field.role == Role::Scale ? " per row" : " per column");
  }
  const std::int64_t items = field.role == Role::Level
                                 ? layout.codeCount()
                                 : ceilDiv(layout.blockSize(), field.weightsPerItem);
  const QString size = (items > 1 ? countText(items) + " × " : "") + countText(field.bits, "bit");
  if (plane.tensorWide) return size + " per tensor";
  if (plane.rowsPerRecord > 1) return size + " per tile";
  return plane.blocksPerRecord > 1 ? size + " per " + countText(plane.blocksPerRecord, "block")
                                   : size;
}

}  // namespace

FieldLegend::FieldLegend() {
  setObjectName("legend");
  setAccessibleName("Fields of a block");
  setToolTip("What one full block stores, and what blocks share.");
  QSizePolicy policy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  policy.setHeightForWidth(true);
  setSizePolicy(policy);
}

void FieldLegend::setFields(const Layout& layout) {
  const int before = heightForWidth(width());
  entries_.clear();
  widths_.clear();
  for (const Field& field : layout.fields()) {
    entries_ << toQString(field.name) + ": " + sizeText(layout, field);
    widths_.push_back(kEntryIndent + fontMetrics().horizontalAdvance(entries_.back()));
  }
  setAccessibleDescription(text());
  if (heightForWidth(width()) != before) updateGeometry();
  update();
}

QSize FieldLegend::sizeHint() const { return {0, fontMetrics().height()}; }

int FieldLegend::heightForWidth(int width) const {
  return widths_.empty() ? fontMetrics().height() : boxesWithin(width).back().bottom() + 1;
}

std::vector<QRect> FieldLegend::boxesWithin(int width) const {
  const int line = fontMetrics().height();
  std::vector<QRect> boxes;
  QPoint at;
  for (const int needed : widths_) {
    if (at.x() > 0 && at.x() + needed > width) at = {0, at.y() + line};
    boxes.emplace_back(at, QSize(needed, line));
    at.rx() += needed + kEntryGap;
  }
  return boxes;
}

void FieldLegend::paintEvent(QPaintEvent*) {
  QPainter painter(this);
  painter.setPen(theme().text);
  painter.translate(QPoint(0, (height() - heightForWidth(width())) / 2));
  int field = 0;
  for (const QRect& box : boxesWithin(width())) {
    painter.fillRect(box.left(), box.center().y() - kSwatch / 2 + 1, kSwatch, kSwatch,
                     fieldColor(field));
    painter.drawText(box.left() + kEntryIndent, box.top() + fontMetrics().ascent(),
                     entries_[field++]);
  }
}

}  // namespace quantscope
