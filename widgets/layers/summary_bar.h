#pragma once

#include <QWidget>

#include "widgets/result_store.h"

namespace quantscope {

class Figure;

/// The whole model in four figures.
class SummaryBar : public QWidget {
 public:
  explicit SummaryBar(const ResultStore& store);

 private:
  void refresh();

  const ResultStore& store_;
  Figure* size_;
  Figure* bits_;
  Figure* sqnr_;
  Figure* tensors_;
};

}  // namespace quantscope
