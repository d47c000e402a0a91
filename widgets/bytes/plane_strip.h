#pragma once

#include <QWidget>
#include <cstdint>
#include <optional>
#include <vector>

#include "widgets/bytes/bit_marks.h"
#include "widgets/bytes/packed_pages.h"

class QGridLayout;
class QLabel;

namespace quantscope {

class PlaneView;

/// All planes of a tensor side by side. They scroll together, and where there is room each line
/// holds the same blocks in all of them.
class PlaneStrip : public QWidget {
  Q_OBJECT

 public:
  PlaneStrip(PackedPages& pages, const BitMarks& marks);

  /// Takes up the pages' new result. Within one tensor it stays at the same weights.
  void showResult(bool sameTensor);
  void setBinary(bool binary);

  /// Scrolls the picked weight's bits into sight in every plane.
  void revealPicked();

  /// The same in the codebook alone, where the place is known only once the code has come.
  void revealLevel(int plane);
  void repaintMarks();
  void focusFirstPlane();

 signals:
  void hovered(const std::optional<quantscope::StoredBit>& owner);
  void picked(std::int64_t weight);

 protected:
  void resizeEvent(QResizeEvent* event) override;

 private:
  void addView();
  void arrange();
  int widthOf(std::size_t plane, int columns) const;
  int widthFor(const std::vector<int>& columns) const;
  std::vector<int> fittingColumns() const;

  PackedPages& pages_;
  const BitMarks& marks_;
  QGridLayout* grid_;
  std::vector<QLabel*> titles_;
  std::vector<PlaneView*> views_;
  std::optional<std::int64_t> scrolledTo_;  ///< The top weight, if the user has left the pick.
  bool binary_ = false;
};

}  // namespace quantscope
