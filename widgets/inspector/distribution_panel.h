#pragma once

#include <QWidget>

#include "widgets/inspector/subject.h"

namespace quantscope {

class HistogramPlot;
class SegmentedControl;

/// A subject's errors, weights, codes and scales, side by side.
class DistributionPanel : public QWidget {
  Q_OBJECT

 public:
  DistributionPanel();

  void setSubject(const Subject& subject);

 private:
  void refresh();
  void showErrors(bool logarithmic);
  void showWeights(bool logarithmic);
  bool isCast() const;
  void showCodes();
  void showScales();

  std::optional<Statistics> statistics_;
  Histogram values_;
  QString whyEmpty_;

  SegmentedControl* heights_;
  HistogramPlot* errors_;
  HistogramPlot* weights_;
  HistogramPlot* codes_;
  HistogramPlot* scales_;
};

}  // namespace quantscope
