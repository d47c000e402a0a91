#pragma once

#include <QLineF>
#include <QRectF>
#include <optional>
#include <vector>

namespace quantscope {

/// Finds room for the names of marks, one after another, so that none covers anything.
class LabelPlacer {
 public:
  struct Placement {
    QRectF box;
    QLineF leader;  ///< From the mark to a box that stands apart. Null for one right beside it.
  };

  explicit LabelPlacer(const QRectF& bounds) : bounds_(bounds) {}

  void keepClear(const QRectF& area) { taken_.push_back(area); }

  /// Leaders avoid these too.
  void keepClear(QPointF mark, double radius);

  /// The nearest free place, or nothing.
  std::optional<Placement> place(QPointF mark, QSizeF size);

 private:
  bool isFree(const QRectF& box) const;
  bool isFree(const QLineF& leader, QPointF mark) const;

  QRectF bounds_;
  std::vector<QRectF> taken_;
  std::vector<QRectF> marks_;
  std::vector<QRectF> labels_;
  std::vector<QLineF> leaders_;
};

}  // namespace quantscope
