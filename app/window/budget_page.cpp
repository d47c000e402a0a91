#include "app/window/budget_page.h"

#include <QBoxLayout>
#include <QPushButton>
#include <algorithm>
#include <utility>

#include "app/window/plan_contest.h"
#include "app/window/refine_actions.h"
#include "engine/analysis/fixed_results.h"
#include "engine/analysis/meters/measure.h"
#include "engine/planner/wording.h"
#include "engine/session/gain_request.h"
#include "widgets/budget/budget_controls.h"
#include "widgets/budget/budget_plot.h"
#include "widgets/budget/plan_card.h"
#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr int kCurvePoints = 200;

/// They take a core of a CPU about a microsecond for each weight.
bool measuresSmallTypesSoon(const PreparedModel& model, const std::optional<DeviceInfo>& device) {
  constexpr std::int64_t kMostOnCpu = 200'000'000;
  std::int64_t weights = 0;
  for (const TensorInfo& tensor : model.tensors()) weights += tensor.elements();
  return weights <= kMostOnCpu || (device && device->backend == "cuda");
}

/// The work of putting a finished analysis among the plans.
auto costing(std::shared_ptr<const Planner> planner, const ResultStore& store) {
  return [planner = std::move(planner), results = store.results(),
          bytes = store.totals()->bytes](Task&) { return Cost{bytes, planner->lossOf(results)}; };
}

}  // namespace

BudgetPage::BudgetPage(Document& document, QualityMeter& meter, QAction& calibrate,
                       const RefineActions& refinement, QWidget* parent)
    : QWidget(parent),
      document_(document),
      meter_(meter),
      refinement_(refinement),
      controls_(new BudgetControls),
      plot_(new BudgetPlot),
      card_(new PlanCard),
      contest_(new PlanContest(document, meter)),
      calibrate_(buttonFor(calibrate)),
      warning_(wrappingLabel("warning")),
      progress_(new ProgressStrip) {
  setObjectName("budgetPage");
  layOut();
  watchControls();

  connect(&document, &Document::recipeChanged, this, &BudgetPage::followDocument);
  connect(&document.results(), &ResultStore::modelChanged, this, [this] {
    budget_.reset();
    forget({});
    followDocument();
  });
  connect(&document.results(), &ResultStore::completed, this, &BudgetPage::locateSetting);
  connect(&document.pinned(), &ResultStore::modelChanged, this, &BudgetPage::locatePinned);
  connect(&document.pinned(), &ResultStore::completed, this, &BudgetPage::locatePinned);
  connect(&meter, &QualityMeter::changed, this, &BudgetPage::offerCalibration);
  connect(&refinement, &RefineActions::changed, this, &BudgetPage::followRounding);
  meter.giveWayTo(measuring_, QualityMeter::Work::View);
  connect(contest_, &PlanContest::won, this, &BudgetPage::applyWinner);
  connect(&measuring_, &RequestTracker::progressed, progress_, &ProgressStrip::setProgress);
  connect(&measuring_, &RequestTracker::failed, this, [this](const QString& message) {
    progress_->offerResume("Failed");
    plot_->showMessage(message);
  });
  connect(progress_, &ProgressStrip::stopRequested, this, [this] {
    measuring_.drop();
    progress_->offerResume("Stopped");
    plot_->showMessage("Measuring is stopped. What was measured is kept.");
  });
  connect(progress_, &ProgressStrip::resumeRequested, this, [this] {
    requested_.reset();
    measure();
  });
  forget("Open a model to plan for it.");
  followDocument();
}

void BudgetPage::layOut() {
  warning_->setObjectName("budgetWarning");
  warning_->hide();
  calibrate_->setObjectName("calibrateForPlans");
  plot_->addControl(progress_);
  plot_->addControl(calibrate_);
  card_->addBelow(contest_);
  offerCalibration();
  QBoxLayout* plans = inRow({{inCard({plot_}), 1}, inCard({card_})});
  setLayout(inColumn({inCard({controls_, warning_}), {plans, 1}}, 8));
}

void BudgetPage::watchControls() {
  connect(controls_, &BudgetControls::slid, this, [this](int step) {
    const Cost cost = measured_.frontier[static_cast<std::size_t>(step)];
    isTyped_ = false;
    showCost(cost);
    planForTensors(cost.bytes);
  });
  connect(plot_, &BudgetPlot::picked, this, &BudgetPage::planForTensors);
  connect(controls_, &BudgetControls::typed, this, &BudgetPage::planForTyped);
  connect(&planning_, &RequestTracker::failed, this, &BudgetPage::warn);
  connect(controls_, &BudgetControls::cacheChanged, this, &BudgetPage::countCache);
  connect(controls_, &BudgetControls::keepsRulesChanged, this, &BudgetPage::measure);
  connect(controls_, &BudgetControls::smallTypesChanged, this, &BudgetPage::measure);
  connect(controls_, &BudgetControls::refused, this, &BudgetPage::warn);
}

void BudgetPage::showEvent(QShowEvent* event) {
  QWidget::showEvent(event);
  measure();
  locateSetting();
  locatePinned();
}

void BudgetPage::hideEvent(QHideEvent* event) {
  QWidget::hideEvent(event);
  if (measuring_.isBusy()) forget({});
}

void BudgetPage::followDocument() {
  const std::string& target = document_.preparation().target;
  ownRules_.follow(document_.recipe(), std::exchange(target_, target) != target);
  controls_->offerRules(std::ssize(ownRules_.rules()));
  if (planned_ != document_.recipe()) {
    planned_.reset();
    budget_.reset();
    planning_.drop();
    locating_.drop();
    cost_.reset();
    contest_->clear();
    card_->clear();
    plot_->setCurrent({});
    warn({});
  }
  measure();
}

/// The recipe stays, as the user has asked for no new plan.
void BudgetPage::followRounding() {
  if (!requested_ || forFeedback_ == refinement_.isExpected()) return;
  budget_.reset();
  forget({});
  measure();
}

Constraints BudgetPage::constraints() const {
  Constraints wanted{.all = document_.recipe().all, .small = controls_->usesSmallTypes()};
  if (controls_->keepsRules()) wanted.pins = ownRules_.rules();
  return wanted;
}

void BudgetPage::measure() {
  const ModelPointer& model = document_.results().model();
  if (!model || (model == model_ && requested_ == constraints())) return;
  if (model->fixed) {
    return forget(model->fixed->hasWeights
                      ? "A comparison has no setting to plan. Open the original model."
                      : "A saved analysis holds no weights. Open the model itself to plan.");
  }
  forget("Measuring each candidate scheme on each tensor…");
  if (!isVisible()) return;
  const Target* target = targetNamed(model->preparation.target);
  controls_->offerSmallTypes(target && !target->smallCandidates.empty(),
                             measuresSmallTypesSoon(*model, document_.device()));
  model_ = model;
  requested_ = constraints();
  forFeedback_ = refinement_.isExpected();
  if (!forFeedback_) return measureWith({});
  progress_->start("Estimating");
  measuring_.start(
      Queue::Network,
      [request = ExpectedSharesRequest{meter_.host().runner(), model}](Quantizer& quantizer,
                                                                       Task& task) {
        try {
          return request(quantizer, task);
        } catch (const FileError&) {
          return FeedbackShares();  // The plot says what the plans are for.
        }
      },
      [this](FeedbackShares shares) { measureWith(std::move(shares)); });
}

void BudgetPage::measureWith(FeedbackShares shares) {
  progress_->start("Measuring");
  measuring_.start(
      Queue::Background,
      [request = MeasureCandidatesRequest{model_, requested_.value(), Planner::Presets::Measure,
                                          std::move(shares)}](Quantizer& quantizer, Task& task) {
        Measured measured{request(quantizer, task)};
        measured.frontier = measured.planner->frontier(kCurvePoints, task);
        try {
          measured.cache = kvShapeOf(*request.model);
          measured.aboutCache =
              "Leaves room for the KV cache of so many tokens, as 32k: " + measured.cache->text() +
              ".";
          for (const std::string& note : measured.cache->notes) measured.aboutCache += " " + note;
        } catch (const FileError& error) {
          measured.aboutCache = error.what();
        }
        return measured;
      },
      [this](Measured measured) { adopt(std::move(measured)); });
}

void BudgetPage::forget(const QString& why) {
  for (RequestTracker* tracker : {&measuring_, &planning_, &locating_, &locatingPinned_})
    tracker->drop();
  model_.reset();
  requested_.reset();
  measured_ = {};
  cost_.reset();
  progress_->finish();
  controls_->setSteps(0);
  contest_->clear();
  card_->clear();
  plot_->setNote({});
  plot_->setCurrent({});
  plot_->setPinned({});
  plot_->showMessage(why);
  warn({});
}

void BudgetPage::adopt(Measured measured) {
  measured_ = std::move(measured);
  progress_->finish();
  controls_->setSteps(static_cast<int>(measured_.frontier.size()));
  controls_->offerCache(measured_.cache.has_value(), toQString(measured_.aboutCache));
  plot_->setCurve(measured_.frontier, measured_.planner->baselines());
  const Arrangement* arrangement = arrangementOf(*model_);
  const bool notional = arrangement && arrangement->storesDecoded();
  plot_->setNote(
      (notional ? "This target stores decoded values: sizes are the schemes', not its file's. "
                : "") +
          ("By " + toQString(describeLoss(*measured_.planner))),
      notional);
  plot_->setLossTitle(allows(*model_, Measure::Divergence) ? "Predicted KL" : "Loss");
  countCache();
  locateSetting();
  locatePinned();
}

std::int64_t BudgetPage::cacheBytes() const {
  if (!measured_.cache || controls_->context() == 0) return 0;
  return kvCacheBytes(*measured_.cache, controls_->context(), controls_->kvType());
}

int BudgetPage::stepOf(std::int64_t tensorBytes) const {
  const auto above = std::ranges::upper_bound(measured_.frontier, tensorBytes, {}, &Cost::bytes);
  return static_cast<int>(above - measured_.frontier.begin()) - 1;
}

/// The budget holds, so a longer context leaves less for the weights.
void BudgetPage::countCache() {
  if (!measured_.planner) return;
  warn({});
  try {
    cacheBytes();
  } catch (const std::invalid_argument& error) {
    measured_.cache.reset();
    controls_->offerCache(false, toQString(error.what()));
    warn(toQString(error.what()));
  }
  plot_->setExtraBytes(measured_.planner->overhead() + cacheBytes(), cacheBytes() > 0);
  if (cost_) showCost(*cost_);
  if (budget_) planFor(*budget_);
}

void BudgetPage::planForTensors(std::int64_t bytes) {
  const std::int64_t whole = bytes + measured_.planner->overhead() + cacheBytes();
  isTyped_ = false;
  planFor({.bytes = whole});
  controls_->showSize(whole);
}

void BudgetPage::planForTyped(const Budget& budget) {
  if (!measured_.planner) return;
  if (const std::string reason = budgetRefusal(*model_, budget); !reason.empty()) {
    return warn(toQString(reason) + ". Type the budget in bits.");
  }
  if (budget.divergence && !meter_.mayMeasure()) {
    return warn(
        "A budget of divergence needs a model that runs. The Quality tab says what is missing.");
  }
  isTyped_ = true;
  planFor(budget);
}

/// A point of the curve allows for the most overhead, so it fits without laying out its export. A
/// budget of divergence gets the predicted plan first, and the contest then holds it to the budget.
void BudgetPage::planFor(Budget budget) {
  budget.cacheBytes = cacheBytes();
  budget_ = budget;
  controls_->setStep(stepOf(measured_.planner->tensorBytesWithin(budget)));
  locating_.drop();
  contest_->clear();
  const std::int64_t most = measured_.planner->overhead();
  if (!isTyped_ || budget.divergence) {
    return planning_.start(
        Queue::Files,
        [planner = measured_.planner, budget](Task&) { return planner->plan(budget); },
        [this, most](const Plan& plan) { apply(plan, most); });
  }
  planning_.start(Queue::Views, PlanRequest{measured_.planner, budget},
                  [this, most](const CheckedPlan& checked) {
                    apply(checked.plan,
                          std::min(most, checked.exported.fileBytes - checked.plan.cost.bytes));
                  });
}

void BudgetPage::apply(const Plan& plan, std::int64_t overhead) {
  showPlan(plan, overhead);
  const bool fits = plan.fits || budget_->divergence;  // Only running tells that.
  const std::int64_t exported = plan.cost.bytes + overhead;
  warn(fits ? QString()
            : capitalized(toQString(explainExcess(*measured_.planner, *budget_, plan, exported))) +
                  ".");
  document_.setRecipe(plan.recipe, "plan");
  // A recipe that turns tensors gives another model, and with that the budget has gone.
  if (fits && budget_) contest_->enter(measured_.planner, *budget_, plan.cost);
}

/// It joins the plan's step in the history, since the user has done nothing more.
void BudgetPage::applyWinner(const CheckedPlan& winner) {
  const Cost& cost = winner.plan.cost;
  showPlan(winner.plan,
           std::min(measured_.planner->overhead(), winner.exported.fileBytes - cost.bytes));
  if (budget_->divergence) controls_->setStep(stepOf(cost.bytes));
  document_.setRecipe(winner.plan.recipe, "plan", Edit::Continued);
}

void BudgetPage::showPlan(const Plan& plan, std::int64_t overhead) {
  plannedOverhead_ = overhead;
  planned_ = plan.recipe;
  showCost(plan.cost);
  card_->showPlan(&plan);
  ownRules_.notePlan(plan.recipe, measured_.planner->constraints().pins);
}

void BudgetPage::offerCalibration() {
  calibrate_->setVisible(document_.isEditable() && document_.preparation().calibration.empty() &&
                         meter_.state() != QualityMeter::State::NotRunnable);
}

/// Puts a setting that was made elsewhere among the plans.
void BudgetPage::locateSetting() {
  const ResultStore& store = document_.results();
  if (!isVisible() || !measured_.planner || budget_ || !store.isComplete()) return;
  locating_.start(Queue::Files, costing(measured_.planner, store),
                  [this](const Cost& cost) { showCost(cost); });
}

void BudgetPage::locatePinned() {
  const ResultStore& pinned = document_.pinned();
  locatingPinned_.drop();
  plot_->setPinned({});
  if (!isVisible() || !measured_.planner || pinned.model() != model_ || !pinned.isComplete())
    return;
  locatingPinned_.start(Queue::Files, costing(measured_.planner, pinned),
                        [this](const Cost& cost) { plot_->setPinned(cost); });
}

void BudgetPage::showCost(const Cost& cost) {
  cost_ = cost;
  plot_->setCurrent(cost);
  const std::int64_t overhead = planned_ && (isTyped_ || contest_->isDecided())
                                    ? plannedOverhead_
                                    : measured_.planner->overhead();
  card_->showCost(*measured_.planner, cost, overhead, cacheBytes());
  if (budget_) return;
  controls_->setStep(stepOf(cost.bytes));
  controls_->showSize(cost.bytes + measured_.planner->overhead() + cacheBytes());
}

void BudgetPage::warn(const QString& message) {
  warning_->setText(message);
  warning_->setVisible(!message.isEmpty());
}

}  // namespace quantscope
