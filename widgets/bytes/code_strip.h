#pragma once

#include <QWidget>
#include <optional>
#include <vector>

#include "engine/inspect/shared_codes.h"
#include "widgets/bytes/bit_marks.h"
#include "widgets/bytes/packed_pages.h"

namespace quantscope {

/// How the picked weight follows from a code that it shares: base-3 digits, a grid row and its
/// signs, or the window of a trellis. It shows only for such schemes.
class CodeStrip : public QWidget {
  Q_OBJECT

 public:
  CodeStrip(PackedPages& pages, const BitMarks& marks);

  /// Follows the pages' result and the picked weight.
  void refresh();

  /// Nothing while the picked weight's bytes are on their way.
  std::optional<Derivation> derivation() const;
  QRect boxOf(std::size_t strip, std::size_t cell) const { return boxes_.at(strip).cells.at(cell); }

 signals:
  void picked(std::int64_t weight);

 protected:
  void paintEvent(QPaintEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;

 private:
  struct Boxes {
    QRect label;
    std::vector<QRect> cells;
  };

  void arrange();
  void paintCells(QPainter& painter, const Derivation::Strip& strip, const Boxes& boxes) const;
  void pick(std::int64_t weight);

  PackedPages& pages_;
  const BitMarks& marks_;
  Derivation shown_;  ///< It stays, dimmed, until the next has arrived.
  bool current_ = false;
  std::vector<Boxes> boxes_;
};

}  // namespace quantscope
