#pragma once

#include <QWidget>

#include "widgets/bytes/packed_pages.h"
#include "widgets/inspector/subject.h"

namespace quantscope {

class HistogramPlot;
class SegmentedControl;

/// A subject's errors, weights, codes and scales, side by side, and the errors of its experts.
class DistributionPanel : public QWidget {
  Q_OBJECT

 public:
  DistributionPanel();

  /// `pinned` is the same under the pinned setting, or is empty.
  void setSubject(const Subject& subject, const Subject& pinned);

  /// Marks a weight in each histogram.
  void setPicked(const std::optional<PackedPages::Weight>& weight);

 private:
  void refresh();
  void showErrors(bool logarithmic);
  void showWeights(bool logarithmic);
  bool isCast() const;
  void showCodes();
  void showScales();
  void showExperts(const Subject& subject, const Subject& pinned);

  std::optional<Statistics> statistics_;
  std::optional<Statistics> pinned_;
  QString pinnedName_;
  QString currentName_;
  Histogram values_;
  QString whyEmpty_;
  QString codeName_;
  bool sampled_ = false;
  bool signed_ = false;
  bool pinnedSigned_ = false;

  SegmentedControl* heights_;
  HistogramPlot* errors_;
  HistogramPlot* weights_;
  HistogramPlot* codes_;
  HistogramPlot* scales_;
  HistogramPlot* experts_;
};

}  // namespace quantscope
