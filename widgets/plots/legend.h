#pragma once

#include <QColor>
#include <QString>
#include <vector>

class QPainter;
class QPointF;
class QRect;

namespace quantscope {

/// Shapes tell series apart where colours do not.
enum class Mark {
  Area,
  Line,
  Dashes,
  Dot,
  Ring,
  Cross,
  Square,
  Diamond,
  Frame,
  LeftPart,
  RightPart
};

struct LegendEntry {
  QString text;
  Mark mark = Mark::Area;
  QColor color;  ///< Invalid for the colour of text, in whichever theme.
  bool operator==(const LegendEntry&) const = default;
};

using Legend = std::vector<LegendEntry>;

int legendHeight();

/// Paints one line at the top of `area`, and shortens the texts that do not fit.
void paintLegend(QPainter& painter, const QRect& area, const Legend& legend);

/// Fills `bar` with the colours of magnitudeColor, upwards if it is tall, and else to the right.
void paintColorBar(QPainter& painter, const QRect& bar);
void paintMark(QPainter& painter, QPointF centre, Mark mark, const QColor& color, double radius);

/// The mark of the picked weight, which is the same in every plot.
void paintPick(QPainter& painter, QPointF centre);

/// The mark of the pinned setting, in plots where a setting is one point.
void paintPinned(QPainter& painter, QPointF centre);

/// What legends call the two settings that are compared.
inline constexpr auto kPinnedName = "A (pinned)";
inline constexpr auto kCurrentName = "B (current)";

}  // namespace quantscope
