#include "widgets/common/color_scale.h"

#include <QPainter>
#include <algorithm>
#include <array>

namespace quantscope {
namespace {

constexpr std::array<QRgb, 9> kViridis{0x440154, 0x472d7b, 0x3b528b, 0x2c728e, 0x21918c,
                                       0x28ae80, 0x5ec962, 0xaddc30, 0xfde725};
constexpr int kColorSteps = kViridis.size() - 1;

}  // namespace

QRgb magnitudeColor(double share) {
  const double position = share > 0 ? std::min(share, 1.0) * kColorSteps : 0;
  const int below = std::min(static_cast<int>(position), kColorSteps - 1);
  const auto mixed = [&](int (*channel)(QRgb)) {
    const int low = channel(kViridis[below]);
    return low + static_cast<int>((position - below) * (channel(kViridis[below + 1]) - low));
  };
  return qRgb(mixed(qRed), mixed(qGreen), mixed(qBlue));
}

void paintColorBar(QPainter& painter, const QRect& bar) {
  QLinearGradient gradient(bar.bottomLeft(),
                           bar.height() > bar.width() ? bar.topLeft() : bar.bottomRight());
  for (int step = 0; step <= kColorSteps; ++step) {
    gradient.setColorAt(static_cast<double>(step) / kColorSteps, QColor(kViridis[step]));
  }
  painter.fillRect(bar, gradient);
}

}  // namespace quantscope
