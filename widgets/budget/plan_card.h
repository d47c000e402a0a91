#pragma once

#include <QWidget>
#include <cstdint>

#include "engine/planner/planner.h"

class QLabel;

namespace quantscope {

class FigureReadout;
class TextColumns;

inline constexpr auto kLossExplanation =
    "The divergence that each tensor's error is predicted to add, summed. With a calibration the "
    "prediction rests on this model's gradients, and otherwise on constants from another model. It "
    "ranks settings; only running the model gives its quality.";

/// The figures of one point of the curve, and a plan's mixture.
class PlanCard : public QWidget {
 public:
  PlanCard();

  /// `overhead` is what the export takes beyond its tensors.
  void showCost(const Planner& planner, const Cost& cost, std::int64_t overhead,
                std::int64_t cacheBytes);

  /// Null while the setting is no plan.
  void showPlan(const Plan* plan);

  /// Of a plan that was made earlier.
  void showMixture(std::span<const Plan::Part> mixture);
  void clear();

 private:
  FigureReadout* size_;
  FigureReadout* cache_;
  FigureReadout* loss_;
  QLabel* comparison_;
  FigureReadout* gap_;
  TextColumns* mixture_;
  QLabel* hint_;
};

}  // namespace quantscope
