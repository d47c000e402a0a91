#pragma once

#include <QWidget>

#include "widgets/result_store.h"

namespace quantscope {

class Figure;

/// The whole model in a few figures, each against the pinned setting if there is one.
class SummaryBar : public QWidget {
 public:
  SummaryBar(const ResultStore& store, const ResultStore& pinned);

 private:
  void refresh();
  void showSize();
  void showErrors(const Totals& totals, const Totals* first);

  const ResultStore& store_;
  const ResultStore& pinned_;
  Figure* size_;
  Figure* bits_;
  Figure* sqnr_;
  Figure* weighted_;
  Figure* output_;
  Figure* tensors_;
};

}  // namespace quantscope
