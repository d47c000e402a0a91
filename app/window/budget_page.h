#pragma once

#include <QWidget>
#include <memory>
#include <optional>
#include <vector>

#include "app/window/quality_meter.h"
#include "engine/kv/cache_size.h"
#include "engine/planner/own_rules.h"
#include "engine/planner/planner.h"

class QLabel;

namespace quantscope {

class BudgetControls;
class BudgetPlot;
class PlanCard;
class PlanContest;
class ProgressStrip;
class RefineActions;

/// Measures the candidates once it is shown. From then on a budget becomes the recipe at once.
/// Where the model can be run, that plan is then measured beside its rivals, and the best stays.
/// Plans are for refined weights wherever the export would refine them.
class BudgetPage : public QWidget {
  Q_OBJECT

 public:
  BudgetPage(Document& document, QualityMeter& meter, QAction& calibrate,
             const RefineActions& refinement, QWidget* parent = nullptr);

 protected:
  void showEvent(QShowEvent* event) override;
  void hideEvent(QHideEvent* event) override;

 private:
  /// What measuring gives.
  struct Measured {
    std::shared_ptr<const Planner> planner;
    std::vector<Cost> frontier;
    std::optional<KvShape> cache;
    std::string aboutCache;
  };

  void layOut();
  void watchControls();
  void followDocument();
  void followRounding();
  Constraints constraints() const;

  /// Unless what is measured, or being measured, still holds.
  void measure();
  void measureWith(FeedbackShares shares);
  void adopt(Measured measured);
  void forget(const QString& why);

  std::int64_t cacheBytes() const;
  int stepOf(std::int64_t tensorBytes) const;
  void countCache();
  void planForTensors(std::int64_t bytes);
  void planForTyped(const Budget& budget);
  void planFor(Budget budget);
  void apply(const Plan& plan, std::int64_t overhead);
  void applyWinner(const CheckedPlan& winner);
  void showPlan(const Plan& plan, std::int64_t overhead);
  void offerCalibration();
  void locateSetting();
  void locatePinned();
  void showCost(const Cost& cost);
  void warn(const QString& message);

  Document& document_;
  QualityMeter& meter_;
  const RefineActions& refinement_;
  BudgetControls* controls_;
  BudgetPlot* plot_;
  PlanCard* card_;
  PlanContest* contest_;
  QWidget* calibrate_;
  QLabel* warning_;
  ProgressStrip* progress_;

  OwnRules ownRules_;
  std::string target_;                    ///< That of the recipe which ownRules_ saw last.
  ModelPointer model_;                    ///< What is measured, or being measured,
  std::optional<Constraints> requested_;  ///< and under what.
  bool forFeedback_ = false;
  Measured measured_;
  std::optional<Budget> budget_;      ///< The user's, until the recipe is changed elsewhere.
  bool isTyped_ = false;              ///< Or else it is a point of the curve.
  std::int64_t plannedOverhead_ = 0;  ///< What the plan's export takes beyond its tensors.
  std::optional<Recipe> planned_;
  std::optional<Cost> cost_;  ///< Of the current setting.

  RequestTracker measuring_{document_.scheduler()};
  RequestTracker planning_{document_.scheduler()};
  RequestTracker locating_{document_.scheduler()};
  RequestTracker locatingPinned_{document_.scheduler()};
};

}  // namespace quantscope
