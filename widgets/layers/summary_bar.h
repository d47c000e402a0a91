#pragma once

#include <QWidget>
#include <utility>
#include <vector>

#include "widgets/result_store.h"

namespace quantscope {

class FigureReadout;
struct Metric;

/// The whole model in a few figures, each against the pinned setting if there is one.
class SummaryBar : public QWidget {
 public:
  SummaryBar(const ResultStore& store, const ResultStore& pinned);

  /// Leaves the room of the calibrated figure to a measured one.
  void setBrief(bool brief);

 private:
  void refresh();
  void showSize();
  void showMetrics();

  const ResultStore& store_;
  const ResultStore& pinned_;
  FigureReadout* size_;
  FigureReadout* bits_;
  std::vector<std::pair<const Metric*, FigureReadout*>> metrics_;
  FigureReadout* tensors_;
  bool brief_ = false;
};

}  // namespace quantscope
