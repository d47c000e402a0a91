#pragma once

#include <QTimer>
#include <cstddef>
#include <optional>

#include "widgets/plots/plot.h"
#include "widgets/result_store.h"
#include "widgets/selection.h"

namespace quantscope {

/// One dot for each quantized tensor, in the order of their names. A click selects the nearest.
/// Left and Right go by name, Up and Down by SQNR.
class SqnrPlot : public Plot {
  Q_OBJECT

 public:
  /// The tensors of `pinned` are drawn as crosses while it has a model.
  SqnrPlot(const ResultStore& store, const ResultStore& pinned, Selection& selection);

  /// Where a tensor's dot lies on the canvas, if it has one.
  std::optional<QPointF> pointOf(std::size_t tensor) const;

 protected:
  void draw() override;
  QString describe(QPointF point) const override;
  void keyPressEvent(QKeyEvent* event) override;

 private:
  std::optional<double> sqnrOf(std::size_t tensor) const;
  std::optional<std::size_t> nearest(QPointF point) const;
  QString whyEmpty() const;

  const ResultStore& store_;
  const ResultStore& pinned_;
  Selection& selection_;
  QTimer throttle_;
};

}  // namespace quantscope
