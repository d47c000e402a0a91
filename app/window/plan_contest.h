#pragma once

#include <QWidget>
#include <memory>
#include <optional>

#include "app/window/quality_meter.h"
#include "engine/session/plan_request.h"

class QLabel;

namespace quantscope {

class ProgressStrip;
class TextColumns;

/// Runs a plan beside the best single scheme and preset of its size, and lists what each measured.
/// It begins once the header has the plan's own figure, so it never holds the slider back.
class PlanContest : public QWidget {
  Q_OBJECT

 public:
  PlanContest(Document& document, QualityMeter& meter);

  /// The document's recipe must be the plan for `budget`, whose cost is `cost`.
  void enter(std::shared_ptr<const Planner> planner, const Budget& budget, const Cost& cost);
  void clear();
  bool isDecided() const;

  /// Shows what the project has kept of the contest that the document's recipe has won, if any.
  void restore();

 signals:
  void won(const quantscope::CheckedPlan& winner);

  /// It was stopped, or has failed.
  void interrupted();

 private:
  void followMeter();
  void begin();
  void showField(const MeasuredPlan& measured);
  QString signatureFor(const Recipe& winner) const;
  void showVerdict(const std::string& text, bool warning);

  Document& document_;
  QualityMeter& meter_;
  TextColumns* table_;
  QLabel* verdict_;
  ProgressStrip* progress_;
  std::optional<MeasuredPlanRequest> request_;
  std::string predictedDamage_;  ///< The warning that stands until the plan is measured.
  RequestTracker running_;
};

}  // namespace quantscope
