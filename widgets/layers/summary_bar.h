#pragma once

#include <QWidget>
#include <utility>
#include <vector>

#include "widgets/result_store.h"

namespace quantscope {

class Figure;
struct Metric;

/// The whole model in a few figures, each against the pinned setting if there is one.
class SummaryBar : public QWidget {
 public:
  SummaryBar(const ResultStore& store, const ResultStore& pinned);

 private:
  void refresh();
  void showSize();
  void showMetrics();

  const ResultStore& store_;
  const ResultStore& pinned_;
  Figure* size_;
  Figure* bits_;
  std::vector<std::pair<const Metric*, Figure*>> metrics_;
  Figure* tensors_;
};

}  // namespace quantscope
