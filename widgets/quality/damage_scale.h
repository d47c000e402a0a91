#pragma once

#include <QWidget>

#include "engine/runner/runner.h"

namespace quantscope {

/// The colour behind a token. The scale is logarithmic and the same for every setting, so that a
/// worse one looks worse.
QColor damageColor(Figure figure, double divergence);

/// The legend of those colours.
class DamageScale : public QWidget {
 public:
  DamageScale();

  void setFigure(Figure figure);
  QSize sizeHint() const override;

 protected:
  void paintEvent(QPaintEvent* event) override;

 private:
  Figure figure_ = Figure::Kl;
};

}  // namespace quantscope
