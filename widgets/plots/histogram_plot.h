#pragma once

#include <QColor>
#include <optional>
#include <vector>

#include "engine/inspect/binning.h"
#include "widgets/plots/plot.h"

namespace quantscope {

/// Draws bars, with labelled vertical lines and the outline of other bars over them. The arrow keys
/// step through the bars.
class HistogramPlot : public Plot {
  Q_OBJECT

 public:
  enum class Axis { Linear, Logarithmic, Indexed };

  struct Look {
    QString title;
    QString explanation;
    QString xLabel;
    QString yLabel;
    Axis axis = Axis::Linear;
    QColor color;
  };

  struct Marker {
    double at = 0;
    QString label;
  };

  HistogramPlot(const QString& name, Look look);

  /// `whyEmpty` is shown where there are no bars.
  void setBars(Bars bars, const QString& whyEmpty, std::vector<Marker> markers = {});
  /// The names are for the legend, which shows only while there are such bars.
  void setPinnedBars(Bars bars, const QString& pinnedName = {}, const QString& currentName = {});

  /// Marks where the picked weight lies.
  void setPicked(std::optional<double> at);
  void setLogarithmicHeights(bool on);

  const Bars& bars() const { return bars_; }
  const Bars& pinnedBars() const { return pinned_; }
  std::optional<double> picked() const { return picked_; }
  const std::vector<Marker>& markers() const { return markers_; }
  bool hasLogarithmicHeights() const { return logarithmicHeights_; }

 protected:
  void draw() override;
  void paint(QPainter& painter) const override;
  void paintOverlay(QPainter& painter) const override;
  QString describe(QPointF point) const override;
  void keyPressEvent(QKeyEvent* event) override;

 private:
  QRect boxOf(const Bars& bars, std::size_t bar, double gap) const;
  void paintBars(QPainter& painter) const;
  void paintPinnedOutline(QPainter& painter) const;
  void paintMarkers(QPainter& painter) const;

  Look look_;
  Bars bars_;
  Bars pinned_;
  std::optional<double> picked_;
  std::ptrdiff_t announcedBar_ = -1;
  std::vector<Marker> markers_;
  bool logarithmicHeights_ = false;
};

}  // namespace quantscope
