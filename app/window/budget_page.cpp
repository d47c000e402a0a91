#include "app/window/budget_page.h"

#include <QBoxLayout>
#include <QPushButton>
#include <QStackedWidget>
#include <algorithm>
#include <utility>

#include "app/window/budget_choices.h"
#include "app/window/device_panel.h"
#include "app/window/kept_figures.h"
#include "app/window/plan_contest.h"
#include "app/window/refine_actions.h"
#include "app/window/rival_panel.h"
#include "engine/analysis/fixed_results.h"
#include "engine/analysis/meters/measure.h"
#include "engine/planner/mixture.h"
#include "engine/planner/wording.h"
#include "widgets/budget/budget_controls.h"
#include "widgets/budget/budget_plot.h"
#include "widgets/budget/plan_card.h"
#include "widgets/common/cards.h"
#include "widgets/common/controls.h"
#include "widgets/common/labels.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/segmented_control.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr auto kBudgetState = "budget";

enum Panel { kPlanPanel, kDevicePanel, kRivalPanel };

/// They take a core of a CPU about a microsecond for each weight.
bool measuresSmallTypesSoon(const PreparedModel& model, const std::optional<DeviceInfo>& device) {
  constexpr std::int64_t kMostOnCpu = 200'000'000;
  std::int64_t weights = 0;
  for (const TensorInfo& tensor : model.tensors()) weights += tensor.elements();
  return weights <= kMostOnCpu || (device && device->backend == "cuda");
}

/// Brief enough for a small screen. The plot's title explains the rest.
QString noteOnLoss(const Planner& planner) {
  const Measure measure = measureOf(*planner.model());
  return (measure == Measure::Divergence ? "Predicted by the calibration"
                                         : "A proxy for quality: " + toQString(titleOf(measure))) +
         (planner.expectsFeedback() ? ", once refined" : "");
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
      panelChoice_(new SegmentedControl("budgetPanels", {"Plan", "Fit my device", "Beat a file"})),
      panels_(new QStackedWidget),
      card_(new PlanCard),
      device_(new DevicePanel(document, meter)),
      rivals_(new RivalPanel(document, meter)),
      contest_(new PlanContest(document, meter)),
      calibrate_(buttonFor(calibrate)),
      warning_(wrappingLabel("warning")),
      progress_(new ProgressStrip),
      survey_(document, meter, *progress_),
      challenge_(document, meter, survey_, calibrate, refinement) {
  setObjectName("budgetPage");
  layOut();
  watchControls();
  watchSurvey();
  watchRivals();
  watchDocument();
  forget("Open a model to plan for it.");
  restore();
}

void BudgetPage::layOut() {
  warning_->setObjectName("budgetWarning");
  warning_->hide();
  calibrate_->setObjectName("calibrateForPlans");
  plot_->addControl(calibrate_);
  offerCalibration();
  for (QWidget* panel : std::initializer_list<QWidget*>{card_, device_, rivals_}) {
    panels_->addWidget(panel);
  }
  // A long mixture must not make the window grow under the hand on the slider.
  panels_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
  QWidget* side = inCard({panelChoice_, {panels_, 1}, contest_});
  side->setFixedWidth(56 * fontMetrics().horizontalAdvance('0'));
  setLayout(inColumn(
      {inCard({controls_, warning_}), {inRow({{inCard({{plot_, 1}, progress_}), 1}, side}), 1}},
      8));
}

void BudgetPage::showPanel(int index) {
  panels_->setCurrentIndex(index);
  panelChoice_->setCurrent(panels_->currentIndex());
}

void BudgetPage::watchControls() {
  connect(controls_, &BudgetControls::slid, this, [this](int step) {
    const Cost cost = survey_.curve().frontier[static_cast<std::size_t>(step)];
    isTyped_ = false;
    showCost(cost);
    planForTensors(cost.bytes);
  });
  connect(plot_, &BudgetPlot::picked, this, &BudgetPage::planForTensors);
  connect(controls_, &BudgetControls::typed, this, &BudgetPage::planForTyped);
  connect(&planning_, &RequestTracker::failed, this, &BudgetPage::warn);
  connect(contest_, &PlanContest::won, this, &BudgetPage::applyWinner);
  connect(device_, &DevicePanel::cacheChanged, this, [this](bool keepsBudget) {
    if (!keepsBudget) dropBudget();
    countCache();
  });
  connect(device_, &DevicePanel::fitted, this, [this](std::int64_t memory) {
    dropBudget();
    countCache();
    controls_->showSize(memory);
    planForTyped({.bytes = memory});
  });
  for (const auto changed :
       {&BudgetControls::keepsRulesChanged, &BudgetControls::smallTypesChanged}) {
    connect(controls_, changed, this, &BudgetPage::measure);
    connect(controls_, changed, this, &BudgetPage::save);
  }
  connect(controls_, &BudgetControls::refused, this, &BudgetPage::warn);
  connect(panelChoice_, &SegmentedControl::chosen, this, [this](int index) {
    showPanel(index);
    save();
  });
}

void BudgetPage::watchSurvey() {
  connect(&survey_, &CandidateSurvey::curveChanged, this, &BudgetPage::showCurve);
  connect(&survey_, &CandidateSurvey::failed, this, [this](const QString& message) {
    planner() ? warn(message) : plot_->showMessage(message);
  });
  connect(&survey_, &CandidateSurvey::stopped, this, [this] {
    if (!planner()) plot_->showMessage("Measuring is stopped. What was measured is kept.");
  });
  connect(progress_, &ProgressStrip::resumeRequested, this, &BudgetPage::measureAgain);
}

void BudgetPage::watchRivals() {
  connect(rivals_, &RivalPanel::changed, this, [this] { plot_->setRivals(rivals_->marks()); });
  connect(rivals_, &RivalPanel::added, this, [this] {
    showPanel(kRivalPanel);
    save();
  });
  connect(rivals_, &RivalPanel::mixtureChosen, this, [this](const Recipe& recipe) {
    ownRules_.notePlan(recipe, {});  // Its rules are not the user's, and bind no plan.
    document_.setRecipe(recipe, "use of a file's mixture", Edit::Single);
  });

  connect(rivals_, &RivalPanel::challenged, &challenge_, &FileChallenge::begin);
  connect(&challenge_, &FileChallenge::stepChanged, rivals_, &RivalPanel::showStep);
  connect(&challenge_, &FileChallenge::curveWanted, this,
          [this] { survey_.isBusy() ? measure() : measureAgain(); });
  connect(&challenge_, &FileChallenge::planWanted, this, &BudgetPage::planToBeat);
  connect(&planning_, &RequestTracker::failed, &challenge_, &FileChallenge::end);
  connect(contest_, &PlanContest::interrupted, &challenge_, &FileChallenge::end);
}

void BudgetPage::watchDocument() {
  connect(&document_, &Document::recipeChanged, this, [this] {
    if (planned_ != document_.recipe()) challenge_.end();
    followDocument();
  });
  connect(&document_.pageStates(), &PageStates::replaced, this, &BudgetPage::restore);
  connect(&document_.results(), &ResultStore::modelChanged, this, [this] {
    budget_.reset();
    forget({});
    followDocument();
  });
  connect(&document_.results(), &ResultStore::completed, this, &BudgetPage::locateSetting);
  connect(&document_.pinned(), &ResultStore::modelChanged, this, &BudgetPage::locatePinned);
  connect(&document_.pinned(), &ResultStore::completed, this, &BudgetPage::locatePinned);
  connect(&meter_, &QualityMeter::changed, this, &BudgetPage::offerCalibration);
  connect(&refinement_, &RefineActions::changed, this, &BudgetPage::followRounding);
}

/// The project has the recipe, so nothing is planned again.
void BudgetPage::restore() {
  const auto kept = BudgetChoices::from(document_.pageStates().choicesOf(kBudgetState));
  const Recipe& recipe = document_.recipe();
  if (!kept.plannedRules.isEmpty()) ownRules_.notePlan(recipe, kept.ownRulesOf(recipe));
  controls_->setKeepsRules(kept.keepsRules);
  controls_->setChoiceOfSmallTypes(kept.smallTypes);
  showPanel(kept.panel);
  isRestored_ = kept.plan == signatureOf(recipe);
  if (isRestored_) {
    planned_ = recipe;
    controls_->showText(kept.budget);
  }
  followDocument();
  if (isRestored_) contest_->restore();
}

void BudgetPage::save() {
  const Recipe& recipe = document_.recipe();
  const BudgetChoices choices{.plannedRules = plannedRulesOf(recipe, ownRules_.rules()),
                              .keepsRules = controls_->keepsRules(),
                              .smallTypes = controls_->choiceOfSmallTypes(),
                              .panel = panels_->currentIndex(),
                              .plan = planned_ == recipe ? signatureOf(recipe) : QString(),
                              .budget = controls_->text()};
  document_.pageStates().setChoicesOf(kBudgetState, choices.json());
}

void BudgetPage::showEvent(QShowEvent* event) {
  QWidget::showEvent(event);
  rivals_->takeDropsOn(*plot_);  // Only now, as the window takes the drops of a new page.
  rivals_->takeDropsOn(*rivals_);
  measure();
  locateSetting();
  locatePinned();
}

void BudgetPage::hideEvent(QHideEvent* event) {
  QWidget::hideEvent(event);
  if (survey_.isBusy() && !challenge_.isUnderWay()) forget({});
}

void BudgetPage::followDocument() {
  const std::string& target = document_.preparation().target;
  ownRules_.follow(document_.recipe(), std::exchange(target_, target) != target);
  controls_->offerRules(std::ssize(ownRules_.rules()));
  if (planned_ != document_.recipe()) {
    planned_.reset();
    isRestored_ = false;
    budget_.reset();
    planning_.drop();
    locating_.drop();
    cost_.reset();
    contest_->clear();
    card_->clear();
    plot_->setCurrent({});
    warn({});
  }
  save();
  measure();
}

/// The recipe stays, as the user has asked for no new plan.
void BudgetPage::followRounding() {
  if (!survey_.model() || survey_.isForFeedback() == refinement_.isExpected()) return;
  budget_.reset();
  measureAgain();
}

Constraints BudgetPage::constraints() const {
  Constraints wanted{.all = document_.recipe().all, .small = controls_->usesSmallTypes()};
  if (controls_->keepsRules()) wanted.pins = ownRules_.rules();
  return wanted;
}

void BudgetPage::measure() {
  const ModelPointer& model = document_.results().model();
  if (!model || (model == survey_.model() && constraints() == survey_.constraints())) return;
  if (model->fixed) {
    return forget(model->fixed->hasWeights
                      ? "A comparison has no setting to plan. Open the original model."
                      : "A saved analysis holds no weights. Open the model itself to plan.");
  }
  forget("Measuring each candidate scheme on each tensor…");
  if (!isVisible() && !challenge_.isUnderWay()) return;
  const Target* target = targetNamed(model->preparation.target);
  controls_->offerSmallTypes(target && !target->smallCandidates.empty(),
                             measuresSmallTypesSoon(*model, document_.device()));
  survey_.start(model, constraints(), refinement_.isExpected());
}

void BudgetPage::measureAgain() {
  forget({});
  measure();
}

void BudgetPage::forget(const QString& why) {
  survey_.clear();
  for (RequestTracker* tracker : {&planning_, &locating_, &locatingPinned_}) tracker->drop();
  cost_.reset();
  controls_->setSteps(0);
  device_->setPlanner(nullptr);
  contest_->clear();
  card_->clear();
  plot_->setNote({});
  plot_->setCurrent({});
  plot_->setPinned({});
  plot_->showMessage(why);
  warn({});
}

void BudgetPage::showCurve(bool sharpens) {
  const CandidateSurvey::Curve& curve = survey_.curve();
  controls_->setSteps(static_cast<int>(curve.frontier.size()));
  device_->offerCache(curve.cache, curve.aboutCache);
  device_->setPlanner(curve.isFinal ? planner() : nullptr);
  plot_->setCurve(curve.frontier, planner()->baselines(), !curve.isFinal);
  const Arrangement* arrangement = arrangementOf(*survey_.model());
  const bool notional = arrangement && arrangement->storesDecoded();
  plot_->setNote(
      (notional ? "This target stores decoded values: sizes are the schemes', not its file's. "
                : "") +
          (curve.isFinal ? noteOnLoss(*planner()) : "An estimate, from a sample of the weights"),
      notional);
  plot_->setLossTitle(allows(*survey_.model(), Measure::Divergence) ? "Predicted KL" : "Loss");
  countCache(sharpens ? Edit::Continued : Edit::Rapid);
  if (isRestored_) contest_->restore();
  challenge_.followCurve();
  locateSetting();
  locatePinned();
}

int BudgetPage::stepOf(std::int64_t tensorBytes) const {
  const std::vector<Cost>& frontier = survey_.curve().frontier;
  const auto above = std::ranges::upper_bound(frontier, tensorBytes, {}, &Cost::bytes);
  return static_cast<int>(above - frontier.begin()) - 1;
}

/// The budget holds, so a longer context leaves less for the weights.
void BudgetPage::countCache(Edit edit) {
  if (!planner()) return;
  warn({});
  plot_->setExtraBytes(planner()->overhead() + device_->cacheBytes(), device_->cacheBytes() > 0);
  if (cost_) showCost(*cost_);
  if (budget_) planFor(*budget_, edit);
}

/// The recipe stays.
void BudgetPage::dropBudget() {
  challenge_.end();
  budget_.reset();
  planning_.drop();
  contest_->clear();
}

void BudgetPage::planForTensors(std::int64_t bytes) {
  const std::int64_t whole = bytes + planner()->overhead() + device_->cacheBytes();
  isTyped_ = false;
  challenge_.end();
  planFor({.bytes = whole});
  controls_->showSize(whole);
}

void BudgetPage::planForTyped(const Budget& budget) {
  challenge_.end();
  if (!planner()) return;
  if (const std::string reason = budgetRefusal(*survey_.model(), budget); !reason.empty()) {
    return warn(toQString(reason) + ". Type the budget in bits.");
  }
  if (budget.divergence && !meter_.mayMeasure()) {
    return warn(
        "A budget of divergence needs a model that runs. The Quality tab says what is missing.");
  }
  isTyped_ = true;
  planFor(budget);
}

void BudgetPage::planToBeat(Budget budget) {
  if (!budget.bits) budget.bytes += device_->cacheBytes();
  controls_->showText(budget.bits ? numberText(*budget.bits) + " bits" : bytesText(budget.bytes));
  isTyped_ = true;
  planFor(budget, Edit::Single);
}

/// A point of the curve allows for the most overhead, so it fits without laying out its export. A
/// budget of divergence gets the predicted plan first, and the contest then holds it to the budget.
void BudgetPage::planFor(Budget budget, Edit edit) {
  isRestored_ = false;
  budget.cacheBytes = device_->cacheBytes();
  budget_ = budget;
  controls_->setStep(stepOf(planner()->tensorBytesWithin(budget)));
  locating_.drop();
  contest_->clear();
  const std::int64_t most = planner()->overhead();
  if (!isTyped_ || budget.divergence) {
    return planning_.start(
        Queue::Files, [shared = planner(), budget](Task&) { return shared->plan(budget); },
        [this, most, edit](const Plan& plan) { apply(plan, most, edit); });
  }
  planning_.start(
      Queue::Views, PlanRequest{planner(), budget}, [this, most, edit](const CheckedPlan& checked) {
        apply(checked.plan, std::min(most, checked.exported.fileBytes - checked.plan.cost.bytes),
              edit);
      });
}

void BudgetPage::apply(const Plan& plan, std::int64_t overhead, Edit edit) {
  showPlan(plan, overhead);
  const bool fits = plan.fits || budget_->divergence;  // Only running tells that.
  const std::int64_t exported = plan.cost.bytes + overhead;
  warn(fits ? QString()
            : capitalized(toQString(explainExcess(*planner(), *budget_, plan, exported))) + ".");
  document_.setRecipe(plan.recipe, "plan", edit);
  save();
  // A recipe that turns tensors gives another model, and with that the budget has gone.
  if (fits && budget_ && survey_.curve().isFinal) contest_->enter(planner(), *budget_, plan.cost);
  challenge_.followPlan(fits);
}

/// It joins the plan's step in the history, since the user has done nothing more.
void BudgetPage::applyWinner(const CheckedPlan& winner) {
  const Cost& cost = winner.plan.cost;
  showPlan(winner.plan, std::min(planner()->overhead(), winner.exported.fileBytes - cost.bytes));
  if (budget_->divergence) controls_->setStep(stepOf(cost.bytes));
  document_.setRecipe(winner.plan.recipe, "plan", Edit::Continued);
  challenge_.followWinner();
}

void BudgetPage::showPlan(const Plan& plan, std::int64_t overhead) {
  plannedOverhead_ = overhead;
  planned_ = plan.recipe;
  showCost(plan.cost);
  card_->showPlan(&plan);
  ownRules_.notePlan(plan.recipe, planner()->constraints().pins);
}

void BudgetPage::offerCalibration() {
  calibrate_->setVisible(document_.isEditable() && document_.preparation().calibration.empty() &&
                         meter_.state() != QualityMeter::State::NotRunnable);
}

/// Puts a setting that was made elsewhere among the plans.
void BudgetPage::locateSetting() {
  const ResultStore& store = document_.results();
  if (!isVisible() || !planner() || budget_ || !store.isComplete()) return;
  if (isRestored_) card_->showMixture(mixtureOfResults(store.results()));
  locating_.start(Queue::Files, costing(planner(), store),
                  [this](const Cost& cost) { showCost(cost); });
}

void BudgetPage::locatePinned() {
  const ResultStore& pinned = document_.pinned();
  locatingPinned_.drop();
  plot_->setPinned({});
  if (!isVisible() || !planner() || pinned.model() != survey_.model() || !pinned.isComplete())
    return;
  locatingPinned_.start(Queue::Files, costing(planner(), pinned),
                        [this](const Cost& cost) { plot_->setPinned(cost); });
}

void BudgetPage::showCost(const Cost& cost) {
  cost_ = cost;
  plot_->setCurrent(cost);
  const std::int64_t overhead = budget_ && planned_ && (isTyped_ || contest_->isDecided())
                                    ? plannedOverhead_
                                    : planner()->overhead();
  card_->showCost(*planner(), cost, overhead, device_->cacheBytes());
  if (budget_) return;
  controls_->setStep(stepOf(cost.bytes));
  if (!isRestored_) controls_->showSize(cost.bytes + planner()->overhead() + device_->cacheBytes());
}

void BudgetPage::warn(const QString& message) {
  warning_->setText(message);
  warning_->setVisible(!message.isEmpty());
}

}  // namespace quantscope
