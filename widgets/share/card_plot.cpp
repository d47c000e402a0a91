#include "widgets/share/card_plot.h"

#include <QPainter>
#include <QSvgRenderer>
#include <utility>

#include "widgets/common/theme.h"

namespace quantscope {

CardPlot::CardPlot() {
  setAccessibleName("The model card's plot");
  setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Expanding);
}

void CardPlot::setDrawing(const QByteArray& svg) {
  if (std::exchange(svg_, svg) != svg) update();
}

void CardPlot::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  if (!hasDrawing()) {
    painter.setPen(theme().muted);
    painter.drawText(rect(), Qt::AlignCenter | Qt::TextWordWrap,
                     "The card's plot appears here as the files are measured.");
    return;
  }
  QSvgRenderer renderer(svg_);
  renderer.setAspectRatioMode(Qt::KeepAspectRatio);
  renderer.render(&painter, rect());
}

}  // namespace quantscope
