#include "app/window/budget_page.h"

#include <QBoxLayout>
#include <QJsonArray>
#include <QPushButton>
#include <QStackedWidget>
#include <algorithm>
#include <utility>

#include "app/window/calibration_actions.h"
#include "app/window/device_panel.h"
#include "app/window/kept_figures.h"
#include "app/window/plan_contest.h"
#include "app/window/refine_actions.h"
#include "app/window/rival_panel.h"
#include "engine/analysis/fixed_results.h"
#include "engine/analysis/meters/measure.h"
#include "engine/planner/mixture.h"
#include "engine/planner/wording.h"
#include "engine/session/gain_request.h"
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

constexpr int kCurvePoints = 200;
constexpr auto kBudgetState = "budget";

enum Panel { kPlanPanel, kDevicePanel, kRivalPanel };

QString textOfRule(const Recipe::Rule& rule) {
  return QString::fromStdString(rule.match + ' ' + toString(rule.scheme));
}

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
      calibrateAction_(calibrate),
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
      progress_(new ProgressStrip) {
  setObjectName("budgetPage");
  layOut();
  watchControls();
  watchMeasuring();
  watchRivals();

  connect(&document, &Document::recipeChanged, this, [this] {
    if (planned_ != document_.recipe()) await(Awaited::Nothing);
    followDocument();
  });
  connect(&document.pageStates(), &PageStates::replaced, this, &BudgetPage::restore);
  connect(&document.results(), &ResultStore::modelChanged, this, [this] {
    if (awaited_ == Awaited::Contest) await(Awaited::Nothing);
    budget_.reset();
    forget({});
    followDocument();
  });
  connect(&document.results(), &ResultStore::completed, this, &BudgetPage::locateSetting);
  connect(&document.pinned(), &ResultStore::modelChanged, this, &BudgetPage::locatePinned);
  connect(&document.pinned(), &ResultStore::completed, this, &BudgetPage::locatePinned);
  connect(&meter, &QualityMeter::changed, this, &BudgetPage::offerCalibration);
  connect(&refinement, &RefineActions::changed, this, &BudgetPage::followRounding);
  connect(contest_, &PlanContest::won, this, &BudgetPage::applyWinner);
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
    const Cost cost = measured_.frontier[static_cast<std::size_t>(step)];
    isTyped_ = false;
    showCost(cost);
    planForTensors(cost.bytes);
  });
  connect(plot_, &BudgetPlot::picked, this, &BudgetPage::planForTensors);
  connect(controls_, &BudgetControls::typed, this, &BudgetPage::planForTyped);
  connect(&planning_, &RequestTracker::failed, this, &BudgetPage::warn);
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

void BudgetPage::watchMeasuring() {
  meter_.giveWayTo(measuring_, QualityMeter::Work::View);
  connect(&measuring_, &RequestTracker::progressed, progress_, &ProgressStrip::setProgress);
  connect(&measuring_, &RequestTracker::failed, this, [this](const QString& message) {
    await(Awaited::Nothing);
    progress_->offerResume("Failed");
    measured_.planner ? warn(message) : plot_->showMessage(message);
  });
  connect(progress_, &ProgressStrip::stopRequested, this, [this] {
    await(Awaited::Nothing);
    measuring_.drop();
    progress_->offerResume("Stopped");
    if (!measured_.planner) plot_->showMessage("Measuring is stopped. What was measured is kept.");
  });
  connect(progress_, &ProgressStrip::resumeRequested, this, [this] {
    requested_.reset();
    measure();
  });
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
  connect(rivals_, &RivalPanel::challenged, this, &BudgetPage::challenge);

  const auto giveUp = [this] { await(Awaited::Nothing); };
  connect(&refinement_.calibration(), &CalibrationActions::failed, this, giveUp);
  connect(&refinement_.calibration(), &CalibrationActions::stopped, this, giveUp);
  connect(&document_, &Document::failed, this, giveUp);
  connect(&document_, &Document::opened, this, giveUp);
  connect(&meter_, &QualityMeter::failed, this, giveUp);
  connect(&planning_, &RequestTracker::failed, this, giveUp);
  connect(contest_, &PlanContest::interrupted, this, giveUp);
  connect(&document_, &Document::preparationChanged, this, &BudgetPage::pursueChallenge,
          Qt::QueuedConnection);
}

/// The project has the recipe, so nothing is planned again.
void BudgetPage::restore() {
  const QJsonObject kept = document_.pageStates().choicesOf(kBudgetState);
  const Recipe& recipe = document_.recipe();
  if (const QStringList list = kept["planned_rules"].toVariant().toStringList(); !list.isEmpty()) {
    const QSet<QString> planned(list.begin(), list.end());
    std::vector<Recipe::Rule> own = recipe.rules;
    std::erase_if(own, [&](const Recipe::Rule& rule) {
      return rule.ofPreset || planned.contains(textOfRule(rule));
    });
    ownRules_.notePlan(recipe, own);
  }
  controls_->setKeepsRules(kept["keeps_rules"].toBool(true));
  const QJsonValue small = kept["small_types"];
  controls_->setChoiceOfSmallTypes(small.isBool() ? std::optional(small.toBool()) : std::nullopt);
  showPanel(kept["panel"].toInt(kPlanPanel));
  isRestored_ = kept["plan"] == signatureOf(recipe);
  if (isRestored_) {
    planned_ = recipe;
    controls_->showText(kept["budget"].toString());
  }
  followDocument();
  if (isRestored_) contest_->restore();
}

void BudgetPage::save() {
  const Recipe& recipe = document_.recipe();
  QJsonArray planned;
  for (const Recipe::Rule& rule : recipe.rules) {
    if (!rule.ofPreset && std::ranges::count(ownRules_.rules(), rule) == 0)
      planned << textOfRule(rule);
  }
  QJsonObject state{{"planned_rules", planned},
                    {"keeps_rules", controls_->keepsRules()},
                    {"panel", panels_->currentIndex()}};
  if (const std::optional<bool> small = controls_->choiceOfSmallTypes())
    state["small_types"] = *small;
  if (planned_ == recipe) {
    state["plan"] = signatureOf(recipe);
    state["budget"] = controls_->text();
  }
  document_.pageStates().setChoicesOf(kBudgetState, state);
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
  if (measuring_.isBusy() && awaited_ == Awaited::Nothing) forget({});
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
  if (!isVisible() && awaited_ == Awaited::Nothing) return;
  const Target* target = targetNamed(model->preparation.target);
  controls_->offerSmallTypes(target && !target->smallCandidates.empty(),
                             measuresSmallTypesSoon(*model, document_.device()));
  model_ = model;
  requested_ = constraints();
  forFeedback_ = refinement_.isExpected();
  if (!forFeedback_) return measureWith({});
  progress_->start("Estimating");
  // That runs the model, so the curve of plain rounding stands in meanwhile.
  lookFirst(previewing_, {}, [this](Measured measured) {
    measured.isFinal = false;
    adopt(std::move(measured));
  });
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
      [this](const FeedbackShares& shares) { measureWith(shares); });
}

BudgetPage::Measured BudgetPage::measuredBy(const std::shared_ptr<const Planner>& planner,
                                            Task& task) {
  if (!planner) return {};
  Measured measured{planner, planner->frontier(kCurvePoints, task), !planner->isEstimate()};
  try {
    measured.cache = kvShapeOf(*planner->model());
    measured.aboutCache =
        "Leaves room for the KV cache of so many tokens, as 32k: " + measured.cache->text() + ".";
    for (const std::string& note : measured.cache->notes) measured.aboutCache += " " + note;
  } catch (const FileError& error) {
    measured.aboutCache = error.what();
  }
  return measured;
}

/// It needs no device, so no analysis holds it up.
void BudgetPage::lookFirst(RequestTracker& tracker, FeedbackShares shares,
                           std::function<void(Measured)> done) {
  tracker.start(
      Queue::Files,
      [request = MeasureCandidatesRequest{model_, requested_.value(), Planner::Presets::Measure,
                                          std::move(shares)}](Task& task) {
        Quantizer unused({.choice = DeviceChoice::Cpu});
        return measuredBy(request.firstLook(unused, task), task);
      },
      std::move(done));
}

void BudgetPage::measureWith(const FeedbackShares& shares) {
  previewing_.drop();
  progress_->start("Measuring");
  lookFirst(measuring_, shares, [this, shares](Measured measured) {
    if (!measured.isFinal) sharpen(shares);
    adopt(std::move(measured));
  });
}

void BudgetPage::sharpen(FeedbackShares shares) {
  const auto take = [this](Measured measured) { adopt(std::move(measured)); };
  measuring_.startWithPartials<Measured>(
      Queue::Background,
      [request = MeasureCandidatesRequest{model_, requested_.value(), Planner::Presets::Measure,
                                          std::move(shares)}](Quantizer& quantizer, Task& task,
                                                              const auto& send) {
        const auto sendEstimate = [&](const std::shared_ptr<const Planner>& estimate) {
          send(measuredBy(estimate, task));
        };
        return measuredBy(request(quantizer, task, sendEstimate), task);
      },
      take, take);
}

void BudgetPage::forget(const QString& why) {
  for (RequestTracker* tracker :
       {&measuring_, &previewing_, &planning_, &locating_, &locatingPinned_})
    tracker->drop();
  model_.reset();
  requested_.reset();
  measured_ = {};
  cost_.reset();
  progress_->finish();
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

void BudgetPage::adopt(Measured measured) {
  if (!measured.planner) return;
  const bool sharpens = measured_.planner != nullptr;
  measured_ = std::move(measured);
  if (measured_.isFinal) progress_->finish();
  controls_->setSteps(static_cast<int>(measured_.frontier.size()));
  device_->offerCache(measured_.cache, toQString(measured_.aboutCache));
  device_->setPlanner(measured_.isFinal ? measured_.planner : nullptr);
  plot_->setCurve(measured_.frontier, measured_.planner->baselines(), !measured_.isFinal);
  const Arrangement* arrangement = arrangementOf(*model_);
  const bool notional = arrangement && arrangement->storesDecoded();
  plot_->setNote(
      (notional ? "This target stores decoded values: sizes are the schemes', not its file's. "
                : "") +
          (measured_.isFinal ? "By " + toQString(describeLoss(*measured_.planner))
                             : "An estimate, from a sample of the weights"),
      notional);
  plot_->setLossTitle(allows(*model_, Measure::Divergence) ? "Predicted KL" : "Loss");
  countCache(sharpens ? Edit::Continued : Edit::Rapid);
  if (isRestored_) contest_->restore();
  pursueChallenge();
  locateSetting();
  locatePinned();
}

int BudgetPage::stepOf(std::int64_t tensorBytes) const {
  const auto above = std::ranges::upper_bound(measured_.frontier, tensorBytes, {}, &Cost::bytes);
  return static_cast<int>(above - measured_.frontier.begin()) - 1;
}

/// The budget holds, so a longer context leaves less for the weights.
void BudgetPage::countCache(Edit edit) {
  if (!measured_.planner) return;
  warn({});
  plot_->setExtraBytes(measured_.planner->overhead() + device_->cacheBytes(),
                       device_->cacheBytes() > 0);
  if (cost_) showCost(*cost_);
  if (budget_) planFor(*budget_, edit);
}

/// The recipe stays.
void BudgetPage::dropBudget() {
  await(Awaited::Nothing);
  budget_.reset();
  planning_.drop();
  contest_->clear();
}

void BudgetPage::planForTensors(std::int64_t bytes) {
  const std::int64_t whole = bytes + measured_.planner->overhead() + device_->cacheBytes();
  isTyped_ = false;
  await(Awaited::Nothing);
  planFor({.bytes = whole});
  controls_->showSize(whole);
}

void BudgetPage::planForTyped(const Budget& budget) {
  await(Awaited::Nothing);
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
void BudgetPage::planFor(Budget budget, Edit edit) {
  isRestored_ = false;
  budget.cacheBytes = device_->cacheBytes();
  budget_ = budget;
  controls_->setStep(stepOf(measured_.planner->tensorBytesWithin(budget)));
  locating_.drop();
  contest_->clear();
  const std::int64_t most = measured_.planner->overhead();
  if (!isTyped_ || budget.divergence) {
    return planning_.start(
        Queue::Files,
        [planner = measured_.planner, budget](Task&) { return planner->plan(budget); },
        [this, most, edit](const Plan& plan) { apply(plan, most, edit); });
  }
  planning_.start(Queue::Views, PlanRequest{measured_.planner, budget},
                  [this, most, edit](const CheckedPlan& checked) {
                    apply(checked.plan,
                          std::min(most, checked.exported.fileBytes - checked.plan.cost.bytes),
                          edit);
                  });
}

void BudgetPage::apply(const Plan& plan, std::int64_t overhead, Edit edit) {
  showPlan(plan, overhead);
  const bool fits = plan.fits || budget_->divergence;  // Only running tells that.
  const std::int64_t exported = plan.cost.bytes + overhead;
  warn(fits ? QString()
            : capitalized(toQString(explainExcess(*measured_.planner, *budget_, plan, exported))) +
                  ".");
  document_.setRecipe(plan.recipe, "plan", edit);
  save();
  // A recipe that turns tensors gives another model, and with that the budget has gone.
  if (fits && budget_ && measured_.isFinal) contest_->enter(measured_.planner, *budget_, plan.cost);
  if (awaited_ != Awaited::Contest) return;
  fits&& meter_.mayMeasure() ? meter_.measure() : await(Awaited::Nothing);
}

/// It joins the plan's step in the history, since the user has done nothing more.
void BudgetPage::applyWinner(const CheckedPlan& winner) {
  const Cost& cost = winner.plan.cost;
  showPlan(winner.plan,
           std::min(measured_.planner->overhead(), winner.exported.fileBytes - cost.bytes));
  if (budget_->divergence) controls_->setStep(stepOf(cost.bytes));
  document_.setRecipe(winner.plan.recipe, "plan", Edit::Continued);
  if (awaited_ != Awaited::Contest) return;
  await(Awaited::Nothing);
  if (!document_.preparation().calibration.empty()) refinement_.refineAction().trigger();
}

void BudgetPage::challenge(const Budget& budget) {
  challenge_ = budget;
  if (document_.preparation().calibration.empty() && meter_.mayMeasure()) {
    await(Awaited::Calibration);
    return calibrateAction_.trigger();
  }
  await(Awaited::Curve);
  pursueChallenge();
}

void BudgetPage::pursueChallenge() {
  if (awaited_ == Awaited::Calibration && !document_.preparation().calibration.empty()) {
    await(Awaited::Curve);
  }
  if (awaited_ != Awaited::Curve) return;
  if (!measured_.isFinal) {
    if (!measuring_.isBusy()) requested_.reset();  // It was stopped.
    return measure();
  }
  Budget budget = challenge_;
  if (!budget.bits) budget.bytes += device_->cacheBytes();
  controls_->showText(budget.bits ? numberText(*budget.bits) + " bits" : bytesText(budget.bytes));
  isTyped_ = true;
  await(Awaited::Contest);
  planFor(budget, Edit::Single);
}

void BudgetPage::await(Awaited awaited) {
  if (std::exchange(awaited_, awaited) == awaited) return;
  constexpr const char* kSteps[] = {"", "Calibrating the model…", "Measuring the candidates…",
                                    "Refining and running plans of its size…"};
  rivals_->showStep(kSteps[static_cast<int>(awaited)]);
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
  if (isRestored_) card_->showMixture(mixtureOfResults(store.results()));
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
  const std::int64_t overhead = budget_ && planned_ && (isTyped_ || contest_->isDecided())
                                    ? plannedOverhead_
                                    : measured_.planner->overhead();
  card_->showCost(*measured_.planner, cost, overhead, device_->cacheBytes());
  if (budget_) return;
  controls_->setStep(stepOf(cost.bytes));
  if (!isRestored_)
    controls_->showSize(cost.bytes + measured_.planner->overhead() + device_->cacheBytes());
}

void BudgetPage::warn(const QString& message) {
  warning_->setText(message);
  warning_->setVisible(!message.isEmpty());
}

}  // namespace quantscope
