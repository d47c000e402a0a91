#include "widgets/inspector/byte_glimpse.h"

#include <QPainter>
#include <algorithm>

#include "engine/analysis/stored_bit.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {

ByteGlimpse::ByteGlimpse(PackedPages& pages) : pages_(pages) {
  setObjectName("byteGlimpse");
  setText("Packed bytes ›");
  setToolTip("The first bytes that an export stores. Click to see them all, bit by bit.");
  setCursor(Qt::PointingHandCursor);
  setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  connect(&pages, &PackedPages::arrived, this, qOverload<>(&QWidget::update));
  connect(&pages, &PackedPages::resultChanged, this, qOverload<>(&QWidget::update));
}

QSize ByteGlimpse::sizeHint() const { return {0, fontMetrics().height() + 4}; }

void ByteGlimpse::paintEvent(QPaintEvent*) {
  constexpr int kMostPlanes = 3;
  constexpr int kGap = 14;
  const Layout* layout = pages_.layout();
  if (!layout) return;
  QPainter painter(this);
  QFont title = font();
  title.setUnderline(hasFocus());
  painter.setFont(title);
  painter.setPen(theme().accent);
  painter.drawText(rect(), Qt::AlignVCenter, text());

  // The codes get as much room as all other planes together.
  const int planes = std::min(static_cast<int>(layout->planes().size()), kMostPlanes);
  QRect rest = rect().adjusted(fontMetrics().horizontalAdvance(text()) + kGap, 0, kGap, 0);
  for (int plane = 0; plane < planes; ++plane) {
    const int width = rest.width() / (plane == 0 ? std::min(planes, 2) : planes - plane);
    paintPlane(painter, plane, {rest.topLeft(), QSize(width - kGap, height())});
    rest.setLeft(rest.left() + width);
  }
}

void ByteGlimpse::paintPlane(QPainter& painter, int plane, QRect room) const {
  const Layout& layout = *pages_.layout();
  const Plane& shown = layout.planes()[static_cast<std::size_t>(plane)];
  const QString name = toQString(shown.name);
  painter.setFont(font());
  painter.setPen(theme().muted);
  painter.drawText(room, Qt::AlignVCenter, name);

  painter.setFont(monospaceFont());
  painter.setPen(theme().text);
  QRect cell(room.left() + fontMetrics().horizontalAdvance(name) + 6, 0,
             painter.fontMetrics().horizontalAdvance("000"), height());
  for (std::int64_t offset = 0; offset < shown.bytes && cell.right() <= room.right(); ++offset) {
    const std::optional<std::uint8_t> byte = pages_.byteAt(plane, offset);
    if (!byte) return;
    const QColor color = fieldColor(storedBitAt(layout, plane, 8 * offset).field);
    painter.fillRect(cell.adjusted(0, 0, -1, 0), withOpacity(color, 0.25F));
    painter.drawText(cell, Qt::AlignCenter, QString("%1").arg(*byte, 2, 16, QChar('0')));
    cell.translate(cell.width(), 0);
  }
}

}  // namespace quantscope
