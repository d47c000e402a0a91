#pragma once

#include <QFrame>
#include <map>
#include <optional>

#include "app/window/document.h"
#include "app/window/quality_meter.h"
#include "engine/sweep/sweep.h"
#include "engine/sweep/sweep_plan.h"

class QComboBox;
class QLabel;

namespace quantscope {

class ProgressStrip;
class SegmentedControl;
class SweepView;

/// Tries many schemes on the selected layer or on the model, one after another while it is visible.
class SweepPage : public QFrame {
  Q_OBJECT

 public:
  SweepPage(Document& document, QualityMeter& meter, QWidget* parent = nullptr);

  bool isBusy() const { return sweeping_.isBusy(); }

 protected:
  void showEvent(QShowEvent* event) override;
  void hideEvent(QHideEvent* event) override;

 private:
  /// A tensor, or nothing for the model.
  using Subject = std::optional<std::size_t>;

  Subject subject() const;
  OptionalScheme currentScheme() const;
  const SweepPoint* find(const Scheme& scheme) const;
  QString explanation() const;

  void restart();
  void refresh();
  void measureNext();
  void showProgress(double shareOfScheme);
  void stop(const QString& why);
  void adopt(const Scheme& scheme);

  Document& document_;
  SegmentedControl* scope_;
  QComboBox* family_;
  QLabel* note_;
  ProgressStrip* progress_;
  SweepView* view_;

  SweepPlan plan_;
  std::string_view chosenFamily_;   ///< Empty to follow the scheme in use.
  std::string_view currentFamily_;  ///< Of the scheme in use.
  std::map<Subject, Sweep> measured_;
  bool measuredAll_ = false;  ///< Recipe::all, as the model's sweep has it.
  std::pair<Subject, OptionalScheme> running_;
  Progress schemesDone_;
  bool stopped_ = false;
  QString failure_;
  RequestTracker sweeping_{document_.scheduler()};
};

}  // namespace quantscope
