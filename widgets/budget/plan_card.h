#pragma once

#include <QWidget>
#include <cstdint>

#include "engine/planner/planner.h"

class QLabel;

namespace quantscope {

class Figure;

/// The figures of one point of the curve, and a plan's mixture.
class PlanCard : public QWidget {
 public:
  PlanCard();

  void showCost(const Planner& planner, const Cost& cost, std::int64_t cacheBytes);

  /// Null while the setting is no plan.
  void showPlan(const Plan* plan);
  void clear();

 private:
  Figure* size_;
  Figure* cache_;
  Figure* loss_;
  QLabel* comparison_;
  Figure* gap_;
  QLabel* schemes_;
  QLabel* counts_;
  QLabel* sizes_;
  QWidget* mixture_;
  QLabel* hint_;
};

}  // namespace quantscope
