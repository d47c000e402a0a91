#include "widgets/share/card_plot.h"

#include <QPainter>
#include <QSvgRenderer>

#include "engine/publish/model_card.h"
#include "widgets/common/theme.h"

namespace quantscope {
namespace {

PlotColors plotColorsOf(const Theme& colors) {
  if (!colors.dark) return {};
  const auto css = [](const QColor& color) { return color.name().toStdString(); };
  return {.background = css(colors.surface),
          .text = css(colors.muted),
          .heading = css(colors.text),
          .grid = css(colors.line),
          .axis = css(colors.border),
          .file = css(colors.accent),
          .plain = css(colors.warning)};
}

}  // namespace

CardPlot::CardPlot() {
  setAccessibleName("The model card's plot");
  setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Expanding);
}

void CardPlot::setDrawing(const QByteArray& svg, bool measures) {
  if (svg == svg_ && measures == measures_) return;
  svg_ = svg;
  measures_ = measures;
  update();
}

void CardPlot::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  if (!hasDrawing()) {
    painter.setPen(theme().muted);
    painter.drawText(rect(), Qt::AlignCenter | Qt::TextWordWrap,
                     measures_ ? "The card's plot appears here as the files are measured."
                               : "The card gets a plot only if the files are measured.");
    return;
  }
  QSvgRenderer renderer(
      QByteArray::fromStdString(recoloredPlot(svg_.toStdString(), plotColorsOf(theme()))));
  renderer.setAspectRatioMode(Qt::KeepAspectRatio);
  renderer.render(&painter, rect());
}

}  // namespace quantscope
