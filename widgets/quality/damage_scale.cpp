#include "widgets/quality/damage_scale.h"

#include <QPainter>
#include <algorithm>
#include <cmath>

#include "widgets/common/theme.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr int kDamageSwatches = 6;  // Two for each power of ten.

/// Below this there is no colour.
double leastDamage(Figure figure) { return figure == Figure::Kl ? 0.01 : 0.001; }

double damageOfSwatch(Figure figure, int swatch) {
  return leastDamage(figure) * (swatch % 2 == 0 ? 1 : 3) * std::pow(10, swatch / 2);
}

}  // namespace

QColor damageColor(Figure figure, double divergence) {
  const double least = leastDamage(figure);
  const double most = damageOfSwatch(figure, kDamageSwatches - 1);
  if (!(divergence > least)) return Qt::transparent;
  const auto share =
      static_cast<float>(std::min(std::log(divergence / least) / std::log(most / least), 1.0));
  const QColor from = okabe_ito::kOrange;
  const QColor to(0xe0, 0x30, 0x20);
  return QColor::fromRgbF(
      std::lerp(from.redF(), to.redF(), share), std::lerp(from.greenF(), to.greenF(), share),
      std::lerp(from.blueF(), to.blueF(), share), 0.85F * std::pow(share, 1.4F));
}

DamageScale::DamageScale() {
  setFont(smallFont());
  setSizePolicy(QSizePolicy::Fixed, QSizePolicy::Fixed);
  setFigure(Figure::Kl);
}

void DamageScale::setFigure(Figure figure) {
  figure_ = figure;
  setToolTip(figure == Figure::Kl ? "The colour of each KL divergence"
                                  : "The colour of each value of 1 − cosine");
  update();
}

QSize DamageScale::sizeHint() const {
  return {kDamageSwatches * (fontMetrics().horizontalAdvance("0.001") + 6),
          fontMetrics().height() + 4};
}

void DamageScale::paintEvent(QPaintEvent*) {
  QPainter painter(this);
  painter.setPen(theme().text);
  const int each = width() / kDamageSwatches;
  for (int swatch = 0; swatch < kDamageSwatches; ++swatch) {
    const QRect cell(swatch * each, 0, each, height());
    const double divergence = damageOfSwatch(figure_, swatch);
    painter.fillRect(cell, damageColor(figure_, divergence));
    painter.drawText(cell, Qt::AlignCenter, numberText(divergence));
  }
  painter.setPen(theme().line);
  painter.drawRect(rect().adjusted(0, 0, -1, -1));
}

}  // namespace quantscope
