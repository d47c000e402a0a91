#include "widgets/plots/legend.h"

#include <QPainter>
#include <algorithm>

#include "engine/inspect/color_scale.h"
#include "widgets/common/theme.h"

namespace quantscope {

int legendHeight() { return QFontMetrics(smallFont()).height() + 2; }

void paintLegend(QPainter& painter, const QRect& area, const Legend& legend) {
  constexpr int kMarkWidth = 15;
  constexpr int kGap = 9;
  const QFontMetrics metrics = painter.fontMetrics();
  int wanted = 0;
  for (const LegendEntry& entry : legend) wanted += metrics.horizontalAdvance(entry.text) + 1;
  const int room = area.width() + kGap - static_cast<int>(legend.size()) * (kMarkWidth + kGap);
  int left = area.left();
  for (const LegendEntry& entry : legend) {
    const int width = (metrics.horizontalAdvance(entry.text) + 1) * std::min(room, wanted) / wanted;
    paintMark(painter, QPointF(left + 6, area.top() + legendHeight() / 2.0), entry.mark,
              entry.color.isValid() ? entry.color : theme().text, 3.5);
    painter.setPen(theme().muted);
    painter.drawText(QRect(left + kMarkWidth, area.top(), width, legendHeight()), Qt::AlignVCenter,
                     metrics.elidedText(entry.text, Qt::ElideRight, width));
    left += kMarkWidth + width + kGap;
  }
}

void paintColorBar(QPainter& painter, const QRect& bar) {
  QLinearGradient gradient(bar.bottomLeft(),
                           bar.height() > bar.width() ? bar.topLeft() : bar.bottomRight());
  for (std::size_t stop = 0; stop < kViridis.size(); ++stop) {
    gradient.setColorAt(static_cast<double>(stop) / (kViridis.size() - 1),
                        QColor::fromRgb(kViridis[stop]));
  }
  painter.fillRect(bar, gradient);
}

void paintMark(QPainter& painter, QPointF centre, Mark mark, const QColor& color, double radius) {
  const QRectF box(centre - QPointF(radius, radius), centre + QPointF(radius, radius));
  const QRectF wide = box.adjusted(-2, -1, 2, 1);
  painter.save();
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setPen(QPen(color, 1.2));
  painter.setBrush(Qt::NoBrush);
  switch (mark) {
    case Mark::Area:
      painter.fillRect(wide, color);
      break;
    case Mark::Dashes:
      painter.setPen(QPen(color, 1, Qt::DashLine));
      [[fallthrough]];
    case Mark::Line:
      painter.drawLine(QLineF(wide.left(), centre.y(), wide.right(), centre.y()));
      break;
    case Mark::Dot:
      painter.setPen(Qt::NoPen);
      painter.setBrush(color);
      [[fallthrough]];
    case Mark::Ring:
      painter.drawEllipse(box);
      break;
    case Mark::Cross:
      painter.drawLine(box.topLeft(), box.bottomRight());
      painter.drawLine(box.bottomLeft(), box.topRight());
      break;
    case Mark::Square:
      painter.fillRect(box, color);
      break;
    case Mark::Diamond:
      painter.translate(centre);
      painter.rotate(45);
      painter.fillRect(box.translated(-centre), color);
      break;
    case Mark::Frame:
      painter.drawRect(box);
      break;
    case Mark::LeftPart:
    case Mark::RightPart:
      painter.drawRect(wide);
      painter.fillRect(mark == Mark::LeftPart ? wide.adjusted(0, 0, -wide.width() * 2 / 3, 0)
                                              : wide.adjusted(wide.width() / 3, 0, 0, 0),
                       color);
      break;
  }
  painter.restore();
}

void paintPick(QPainter& painter, QPointF centre) {
  paintMark(painter, centre, Mark::Dot, okabe_ito::kOrange, 4.5);
  paintMark(painter, centre, Mark::Ring, theme().text, 4.5);
}

void paintPinned(QPainter& painter, QPointF centre) {
  paintMark(painter, centre, Mark::Frame, theme().text, 7.5);
}

}  // namespace quantscope
