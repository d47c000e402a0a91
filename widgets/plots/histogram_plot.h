#pragma once

#include <QColor>
#include <vector>

#include "widgets/plots/binning.h"
#include "widgets/plots/plot.h"

namespace quantscope {

/// Draws bars, with labelled vertical lines over them.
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
  void setLogarithmicHeights(bool on);
  void setStale(bool stale);

  const Bars& bars() const { return bars_; }
  const std::vector<Marker>& markers() const { return markers_; }
  bool hasLogarithmicHeights() const { return logarithmicHeights_; }
  bool isStale() const { return stale_; }

 protected:
  void draw() override;
  QString describe(QPointF point) const override;

 private:
  void scaleAxes();
  void drawMarkers();

  Look look_;
  Bars bars_;
  std::vector<Marker> markers_;
  bool logarithmicHeights_ = false;
  bool stale_ = false;
};

}  // namespace quantscope
