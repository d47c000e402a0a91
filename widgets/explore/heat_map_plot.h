#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "widgets/explore/heat_picture.h"
#include "widgets/explore/matrix_view.h"
#include "widgets/plots/plot.h"
#include "widgets/selection.h"

namespace quantscope {

class SegmentedControl;

/// One tensor as a picture to zoom and drag. It says what it wants to show, and draws what it is
/// given: until a finer map arrives, it enlarges the one that it has.
class HeatMapPlot : public Plot {
  Q_OBJECT

 public:
  HeatMapPlot(const QString& name, Selection& selection);

  /// Starts anew, with all of `tensor` in sight. Null for none.
  void setTensor(const TensorInfo* tensor);
  void setQuantity(Quantity quantity);
  void setPicture(HeatPicture picture);

  /// Drops the picture.
  void setMessage(const QString& message);

  Quantity quantity() const;
  const Area& area() const { return view_.area(); }
  const std::optional<HeatPicture>& picture() const { return picture_; }

  /// As many cells as the plot can show, each large enough to be seen.
  Matrix mostCells() const;

 signals:
  /// The quantity, the area, the size or the visibility has changed.
  void queryChanged();

 protected:
  void draw() override;
  void paint(QPainter& painter) const override;
  void paintOverlay(QPainter& painter) const override;
  QString describe(QPointF point) const override;
  bool event(QEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
  struct Drag {
    QPointF from;
    Area area;
    bool moved = false;
  };

  void addZoomButton(const char* name, const QString& text, const QString& what, double factor);
  QPointF pickedCoordinates() const;
  Area cellsAt(QPointF point) const;
  void zoom(double factor, QPointF anchor);
  void viewChanged();
  void dragTo(QPointF point);
  void pickAt(QPointF point);

  Selection& selection_;
  SegmentedControl* quantities_;
  std::vector<std::int64_t> shape_;
  MatrixView view_;
  std::optional<HeatPicture> picture_;
  std::optional<HeatPicture> backdrop_;  ///< Of the whole tensor, for what the picture lacks.
  std::optional<Drag> drag_;
};

}  // namespace quantscope
