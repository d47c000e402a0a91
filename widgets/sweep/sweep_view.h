#pragma once

#include <QWidget>
#include <functional>
#include <optional>

#include "engine/sweep/sweep.h"
#include "engine/sweep/sweep_plan.h"

class QLabel;

namespace quantscope {

class HeatTable;
class SweepPlot;

/// A sweep's grid beside its plot.
class SweepView : public QWidget {
  Q_OBJECT

 public:
  struct Content {
    SweepPlan plan;
    std::function<const SweepPoint*(const Scheme&)> find;  ///< Null for what is not measured.
    OptionalScheme current;
    bool adoptable = true;
    bool final = false;  ///< What is not measured now never will be.
    std::optional<SweepPoint> pinned;
    std::optional<double> othersKl;  ///< In one tensor's sweep, the predicted KL of all others.
  };

  SweepView();

  void setContent(const Content& content);

 signals:
  void adopted(const quantscope::Scheme& scheme);

 private:
  HeatTable* table_;
  QLabel* footnote_;
  SweepPlot* plot_;
  SweepGrid grid_;
  bool adoptable_ = false;
};

}  // namespace quantscope
