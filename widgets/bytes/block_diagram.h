#pragma once

#include <QWidget>
#include <cstdint>
#include <optional>
#include <vector>

#include "widgets/bytes/bit_marks.h"
#include "widgets/bytes/packed_pages.h"

namespace quantscope {

/// The picked weight's block: its record in each plane as a band, from the first bit to the last.
class BlockDiagram : public QWidget {
  Q_OBJECT

 public:
  struct Band {
    int plane = 0;
    Range bits;
    QRect area;

    std::int64_t bitAt(int x) const;
    int xOf(std::int64_t bit) const;
  };

  BlockDiagram(const PackedPages& pages, const BitMarks& marks);

  std::vector<Band> bands() const;

 signals:
  void hovered(const std::optional<quantscope::StoredBit>& owner);
  void picked(std::int64_t weight);

 protected:
  void paintEvent(QPaintEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;
  void leaveEvent(QEvent* event) override;

 private:
  QString caption() const;
  std::optional<StoredBit> ownerAt(QPoint point) const;
  void paintBand(QPainter& painter, const Band& band) const;

  const PackedPages& pages_;
  const BitMarks& marks_;
};

}  // namespace quantscope
