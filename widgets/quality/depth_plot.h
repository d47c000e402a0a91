#pragma once

#include <vector>

#include "widgets/plots/plot.h"

namespace quantscope {

/// The relative error of the hidden state after the embedding and after each layer. Left and Right
/// read out one depth after another.
class DepthPlot : public Plot {
  Q_OBJECT

 public:
  DepthPlot();

  /// Either may be empty.
  void setErrors(std::vector<double> current, std::vector<double> pinned);
  const std::vector<double>& errors() const { return current_; }
  const std::vector<double>& pinnedErrors() const { return pinned_; }

 protected:
  void draw() override;
  QString describe(QPointF point) const override;
  void keyPressEvent(QKeyEvent* event) override;

 private:
  std::vector<double> current_;
  std::vector<double> pinned_;
  std::ptrdiff_t announced_ = -1;
};

}  // namespace quantscope
