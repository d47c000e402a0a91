#pragma once

#include <QWidget>
#include <cstdint>

#include "engine/planner/planner.h"

class QLabel;

namespace quantscope {

class Readout;

inline constexpr auto kLossExplanation =
    "Each tensor's relative squared error, weighted by how much such a layer moves a language "
    "model's predictions, and summed. It ranks settings, and is only a proxy for quality.";

/// The figures of one point of the curve, and a plan's mixture.
class PlanCard : public QWidget {
 public:
  PlanCard();

  /// `overhead` is what the export takes beyond its tensors.
  void showCost(const Planner& planner, const Cost& cost, std::int64_t overhead,
                std::int64_t cacheBytes);

  /// Null while the setting is no plan.
  void showPlan(const Plan* plan);
  void clear();

 private:
  Readout* size_;
  Readout* cache_;
  Readout* loss_;
  QLabel* comparison_;
  Readout* gap_;
  QLabel* schemes_;
  QLabel* counts_;
  QLabel* sizes_;
  QWidget* mixture_;
  QLabel* hint_;
};

}  // namespace quantscope
