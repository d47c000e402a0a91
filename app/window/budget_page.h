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
class QStackedWidget;

namespace quantscope {

class BudgetControls;
class BudgetPlot;
class DevicePanel;
class PlanCard;
class PlanContest;
class ProgressStrip;
class RefineActions;
class RivalPanel;
class SegmentedControl;

/// Measures the candidates once it is shown. From the first estimate on, a budget becomes the
/// recipe. Where the model can be run, that plan is then measured beside its rivals, and the best
/// stays. Plans are for refined weights wherever the export would refine them.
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
    bool isFinal = false;  ///< Or else an estimate, while measuring goes on.
    std::optional<KvShape> cache;
    std::string aboutCache;
  };

  /// What the attempt to beat a file waits for.
  enum class Awaited { Nothing, Calibration, Curve, Contest };

  static Measured measuredBy(const std::shared_ptr<const Planner>& planner, Task& task);

  void layOut();
  void showPanel(int index);
  void watchControls();
  void watchMeasuring();
  void watchRivals();
  void restore();
  void save();
  void followDocument();
  void followRounding();
  Constraints constraints() const;

  /// Unless what is measured, or being measured, still holds.
  void measure();
  void lookFirst(RequestTracker& tracker, FeedbackShares shares,
                 std::function<void(Measured)> done);
  void measureWith(const FeedbackShares& shares);
  void sharpen(FeedbackShares shares);
  void adopt(Measured measured);
  void forget(const QString& why);

  int stepOf(std::int64_t tensorBytes) const;
  void countCache(Edit edit = Edit::Rapid);
  void dropBudget();
  void planForTensors(std::int64_t bytes);
  void planForTyped(const Budget& budget);
  void planFor(Budget budget, Edit edit = Edit::Rapid);
  void apply(const Plan& plan, std::int64_t overhead, Edit edit);
  void applyWinner(const CheckedPlan& winner);
  void showPlan(const Plan& plan, std::int64_t overhead);
  void challenge(const Budget& budget);
  void pursueChallenge();
  void await(Awaited awaited);
  void offerCalibration();
  void locateSetting();
  void locatePinned();
  void showCost(const Cost& cost);
  void warn(const QString& message);

  Document& document_;
  QualityMeter& meter_;
  const RefineActions& refinement_;
  QAction& calibrateAction_;
  BudgetControls* controls_;
  BudgetPlot* plot_;
  SegmentedControl* panelChoice_;
  QStackedWidget* panels_;
  PlanCard* card_;
  DevicePanel* device_;
  RivalPanel* rivals_;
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
  bool isRestored_ = false;   ///< Whether `planned_` is the plan of an earlier session.
  Budget challenge_;          ///< Of the file to beat.
  Awaited awaited_ = Awaited::Nothing;

  RequestTracker measuring_{document_.scheduler()};
  RequestTracker previewing_{document_.scheduler()};
  RequestTracker planning_{document_.scheduler()};
  RequestTracker locating_{document_.scheduler()};
  RequestTracker locatingPinned_{document_.scheduler()};
};

}  // namespace quantscope
