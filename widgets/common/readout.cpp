#include "widgets/common/readout.h"

#include <QPainter>
#include <algorithm>
#include <utility>

#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr int kDetailGap = 8;

}  // namespace

FigureReadout::FigureReadout(const QString& name, QString caption, const QString& explanation,
                             double scale)
    : caption_(std::move(caption)), value_("–"), valueFont_(scaledFont(scale, scale > 1.2)) {
  setObjectName(name);
  setAccessibleName(caption_);
  setToolTip(plainToolTip({explanation}));
  setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Fixed);
}

void FigureReadout::setCaption(const QString& caption) {
  if (std::exchange(caption_, caption) == caption) return;
  setAccessibleName(caption);
  updateGeometry();
  update();
}

void FigureReadout::setValue(const QString& value, bool stale, const QString& detail) {
  if (std::exchange(stale_, stale) != stale) update();
  if (value == value_ && detail == detail_) return;
  value_ = value;
  detail_ = detail;
  setAccessibleDescription(value + ' ' + detail);
  updateGeometry();
  update();
}

QSize FigureReadout::sizeHint() const {
  const QFontMetrics large(valueFont_);
  int width = large.horizontalAdvance(value_);
  if (!detail_.isEmpty()) width += kDetailGap + fontMetrics().horizontalAdvance(detail_);
  return {std::max(width, fontMetrics().horizontalAdvance(caption_)) + 2,
          fontMetrics().height() + large.height() + 1};
}

QSize FigureReadout::minimumSizeHint() const {
  return {QFontMetrics(valueFont_).horizontalAdvance(value_), sizeHint().height()};
}

void FigureReadout::paintEvent(QPaintEvent*) {
  QPainter painter(this);
  const QFontMetrics small = fontMetrics();
  const QFontMetrics large(valueFont_);
  painter.setPen(theme().muted);
  painter.drawText(0, small.ascent(), small.elidedText(caption_, Qt::ElideRight, width()));

  if (stale_) painter.setOpacity(kStaleOpacity);
  const int baseline = small.height() + 1 + large.ascent();
  const int detailAt = large.horizontalAdvance(value_) + kDetailGap;
  painter.drawText(detailAt, baseline,
                   small.elidedText(detail_, Qt::ElideRight, width() - detailAt));
  painter.setPen(theme().text);
  painter.setFont(valueFont_);
  painter.drawText(0, baseline, value_);
}

}  // namespace quantscope
