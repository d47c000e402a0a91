#pragma once

#include <QTimer>
#include <cstddef>
#include <optional>

#include "widgets/plots/plot.h"
#include "widgets/result_store.h"
#include "widgets/selection.h"

namespace quantscope {

/// One dot for each quantized tensor, in the order of their names. A click selects the nearest.
class SqnrPlot : public Plot {
  Q_OBJECT

 public:
  SqnrPlot(const ResultStore& store, Selection& selection);

  /// Where a tensor's dot lies on the canvas, if it has one.
  std::optional<QPointF> pointOf(std::size_t tensor) const;

 protected:
  void draw() override;
  QString describe(QPointF point) const override;

 private:
  std::optional<double> sqnrOf(std::size_t tensor) const;
  std::optional<std::size_t> nearest(QPointF point) const;
  QString whyEmpty() const;

  const ResultStore& store_;
  Selection& selection_;
  QTimer throttle_;
};

}  // namespace quantscope
