#pragma once

#include <QAbstractScrollArea>
#include <QHash>
#include <QPixmap>
#include <QStaticText>
#include <cstdint>
#include <optional>

#include "widgets/bytes/bit_marks.h"
#include "widgets/bytes/packed_pages.h"

namespace quantscope {

/// One plane as lines of hex or binary digits, each byte with its most significant bit first.
/// It scrolls by a 64-bit line number and looks only at the bytes in sight.
class PlaneView : public QAbstractScrollArea {
  Q_OBJECT

 public:
  PlaneView(PackedPages& pages, const BitMarks& marks, int plane);

  void setBinary(bool binary);

  /// `slack` is the pixels by which each byte is wider than it must be.
  void setColumns(int columns, int slack);

  /// Keeps the last picture, dimmed, until the bytes of a new result have come.
  void holdPicture() { holding_ = true; }

  /// Asks for those that are missing.
  bool hasVisibleBytes() const;

  /// The least width that `columns` bytes to a line take.
  int widthFor(int columns) const;

  /// These scroll without announcing it.
  void showAtTop(std::int64_t weight);
  void revealPicked();

  /// The first weight of the top line.
  std::int64_t topWeight() const;
  Range visibleBytes() const;

  /// The digits that stand for a byte, or dots while it is on its way.
  QString textOf(std::int64_t byte) const;

  /// Where a bit is drawn in the viewport.
  QRectF rectOf(std::int64_t bit) const;

 signals:
  void scrolled();
  void hovered(const std::optional<quantscope::StoredBit>& owner);
  void picked(std::int64_t weight);

 protected:
  void paintEvent(QPaintEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;
  void wheelEvent(QWheelEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;
  bool viewportEvent(QEvent* event) override;

 private:
  /// Null while the result has no such plane.
  const Plane* plane() const;
  std::int64_t planeBytes() const;
  int addressDigits() const;
  int gutterWidth() const;
  int cellWidth() const;
  int leastCellWidth() const;
  int fullLines() const;
  std::int64_t lastTopLine() const;
  std::optional<std::int64_t> firstBitOf(std::int64_t weight) const;
  std::optional<StoredBit> ownerAt(QPointF point) const;
  std::int64_t weightLinesAway(std::int64_t lines) const;

  void setTopLine(std::int64_t line);
  void scrollTo(std::int64_t line);
  void followScrollBar(int action);
  int scrollValueOf(std::int64_t line) const;

  void paintPicture();
  void paintByte(QPainter& painter, std::int64_t byte) const;

  PackedPages& pages_;
  const BitMarks& marks_;
  int plane_;
  QFont digitFont_;
  mutable QHash<QChar, QStaticText> digits_;  ///< Laying one out costs more than drawing it.
  int digitWidth_;
  int lineHeight_;
  bool binary_ = false;
  bool holding_ = false;
  int columns_ = 16;
  int slack_ = 0;
  std::int64_t topLine_ = 0;
  int wheelRest_ = 0;
  QPixmap picture_;
};

}  // namespace quantscope
