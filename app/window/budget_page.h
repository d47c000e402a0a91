#pragma once

#include <QWidget>
#include <optional>
#include <string>

#include "app/window/candidate_survey.h"
#include "app/window/file_challenge.h"
#include "engine/planner/own_rules.h"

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
  void layOut();
  void showPanel(int index);
  void watchControls();
  void watchSurvey();
  void watchRivals();
  void watchDocument();
  void restore();
  void save();
  void followDocument();
  void followRounding();
  Constraints constraints() const;

  /// Unless what is measured, or being measured, still holds.
  void measure();
  void measureAgain();
  void showCurve(bool sharpens);
  void forget(const QString& why);

  const std::shared_ptr<const Planner>& planner() const { return survey_.curve().planner; }
  int stepOf(std::int64_t tensorBytes) const;
  void countCache(Edit edit = Edit::Rapid);
  void dropBudget();
  void planForTensors(std::int64_t bytes);
  void planForTyped(const Budget& budget);
  void planToBeat(Budget budget);
  void planFor(Budget budget, Edit edit = Edit::Rapid);
  void apply(const Plan& plan, std::int64_t overhead, Edit edit);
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
  SegmentedControl* panelChoice_;
  QStackedWidget* panels_;
  PlanCard* card_;
  DevicePanel* device_;
  RivalPanel* rivals_;
  PlanContest* contest_;
  QWidget* calibrate_;
  QLabel* warning_;
  ProgressStrip* progress_;
  CandidateSurvey survey_;
  FileChallenge challenge_;

  OwnRules ownRules_;
  std::string target_;                ///< That of the recipe which ownRules_ saw last.
  std::optional<Budget> budget_;      ///< The user's, until the recipe is changed elsewhere.
  bool isTyped_ = false;              ///< Or else it is a point of the curve.
  std::int64_t plannedOverhead_ = 0;  ///< What the plan's export takes beyond its tensors.
  std::optional<Recipe> planned_;
  std::optional<Cost> cost_;  ///< Of the current setting.
  bool isRestored_ = false;   ///< Whether `planned_` is the plan of an earlier session.

  RequestTracker planning_{document_.scheduler()};
  RequestTracker locating_{document_.scheduler()};
  RequestTracker locatingPinned_{document_.scheduler()};
};

}  // namespace quantscope
