#pragma once

#include <QColor>

class QPainter;
class QRect;

namespace quantscope {

/// Viridis, from dark at 0 to bright at 1. Shares beyond them get the ends.
QRgb magnitudeColor(double share);

/// Fills `bar` with those colours, upwards if it is tall, and else to the right.
void paintColorBar(QPainter& painter, const QRect& bar);

}  // namespace quantscope
