#include "app/window/sweep_page.h"

#include <QComboBox>
#include <algorithm>
#include <utility>

#include "engine/analysis/fixed_results.h"
#include "engine/analysis/meters/measure.h"
#include "engine/recipe/recipe_edits.h"
#include "engine/targets/target.h"
#include "widgets/common/cards.h"
#include "widgets/common/labels.h"
#include "widgets/common/progress_strip.h"
#include "widgets/common/segmented_control.h"
#include "widgets/common/theme.h"
#include "widgets/common/wording.h"
#include "widgets/plots/pinned.h"
#include "widgets/sweep/sweep_view.h"

namespace quantscope {
namespace {

constexpr std::int64_t kStepsPerScheme = 100;

bool lacksWeights(const Document& document) {
  return document.fixed() && !document.fixed()->hasWeights;
}

/// That which a saved analysis was made with, or else the document's.
const Recipe& recipeOf(const Document& document) {
  const FixedResults* fixed = document.fixed();
  return fixed != nullptr && fixed->recipe ? *fixed->recipe : document.recipe();
}

/// What the pinned setting, with its rules, does to a tensor or else to the model.
std::optional<SweepPoint> pinnedPointOf(const Document& document, std::optional<std::size_t> only) {
  const ResultStore& pinned = document.pinned();
  if (!isPinned(document.results(), &pinned) || !pinned.isComplete()) return std::nullopt;
  SweepPoint point;
  for (std::size_t tensor = only.value_or(0); tensor < (only ? *only + 1 : pinned.size());
       ++tensor) {
    const Statistics* statistics = pinned.statistics(tensor);
    if (statistics == nullptr) continue;
    point.merge({.bytes = pinned.assignment(tensor)->bytes,
                 .weights = statistics->count,
                 .weightSquares = statistics->weightSquares,
                 .errorSquares = statistics->errorSquares});
  }
  return point;
}

std::optional<double> predictedKlWithout(const ResultStore& store,
                                         std::optional<std::size_t> tensor) {
  if (!tensor || !store.isComplete() || !store.totals()->predictedKl) return std::nullopt;
  return std::max(*store.totals()->predictedKl - store.result(*tensor)->predictedKl.value_or(0),
                  0.0);
}

}  // namespace

SweepPage::SweepPage(Document& document, QualityMeter& meter, QWidget* parent)
    : QFrame(parent),
      document_(document),
      scope_(new SegmentedControl("sweepScope", {"Layer", "Model"})),
      family_(new QComboBox),
      note_(new ElidedLabel("muted")),
      progress_(new ProgressStrip),
      view_(new SweepView) {
  setObjectName("sweepPage");
  meter.giveWayTo(sweeping_, QualityMeter::Work::View);
  setLook(this, "card");
  scope_->setAccessibleName("What to sweep");
  scope_->setToolTip("Sweep the selected layer, or the whole model.");
  family_->setObjectName("sweepFamily");
  family_->setAccessibleName("Family of the grid");
  family_->setToolTip("The grid has this family's bit widths as rows, and block sizes as columns.");
  family_->setSizeAdjustPolicy(QComboBox::AdjustToContents);
  note_->setObjectName("sweepNote");

  setLayout(inColumn({inRow({scope_, family_, {note_, 1}, progress_}, 10), {view_, 1}}));
  layout()->setContentsMargins(10, 8, 10, 8);

  connect(&document.results(), &ResultStore::modelChanged, this, [this] {
    sweeping_.drop();
    measured_.clear();
    restart();
  });
  connect(&document, &Document::recipeChanged, this, &SweepPage::refresh);
  connect(&document.results(), &ResultStore::completed, this, &SweepPage::refresh);
  connect(&document.pinned(), &ResultStore::modelChanged, this, &SweepPage::refresh);
  connect(&document.pinned(), &ResultStore::completed, this, &SweepPage::refresh);
  connect(&document.selection(), &Selection::tensorChanged, this, [this] {
    if (scope_->current() == 0) restart();
  });
  connect(scope_, &SegmentedControl::chosen, this, &SweepPage::restart);
  connect(family_, &QComboBox::activated, this, [this](int index) {
    chosenFamily_ = plan_.families.at(index);
    restart();
  });
  connect(view_, &SweepView::adopted, this, &SweepPage::adopt);
  connect(progress_, &ProgressStrip::stopRequested, this, [this] { stop({}); });
  connect(progress_, &ProgressStrip::resumeRequested, this, &SweepPage::restart);
  connect(&sweeping_, &RequestTracker::failed, this, &SweepPage::stop);
  connect(&sweeping_, &RequestTracker::progressed, this, [this](Progress progress) {
    if (progress.total == 0) return;
    showProgress(static_cast<double>(progress.done) / static_cast<double>(progress.total));
  });
}

void SweepPage::showEvent(QShowEvent*) { refresh(); }

void SweepPage::hideEvent(QHideEvent*) { sweeping_.drop(); }

SweepPage::Subject SweepPage::subject() const {
  const Subject tensor = document_.selection().tensor();
  const bool known = tensor && *tensor < document_.results().size();
  return scope_->current() == 0 && known ? tensor : std::nullopt;
}

OptionalScheme SweepPage::currentScheme() const {
  const FixedResults* fixed = document_.fixed();
  const Subject tensor = subject();
  if (fixed != nullptr && !fixed->recipe) {
    return tensor ? fixed->assignments.at(*tensor).scheme : std::nullopt;
  }
  const Recipe& recipe = recipeOf(document_);
  const Recipe::Rule* rule =
      tensor ? recipe.ruleFor(document_.results().info(*tensor).name) : nullptr;
  return rule != nullptr ? rule->scheme : recipe.defaultScheme;
}

const SweepPoint* SweepPage::find(const Scheme& scheme) const {
  if (lacksWeights(document_)) {
    const auto& saved = document_.fixed()->sweep;
    return saved ? saved->find(scheme, subject()) : nullptr;
  }
  // The model's sweep has its layers too.
  for (const Subject& owner : {Subject(), subject()}) {
    const auto sweep = measured_.find(owner);
    if (sweep == measured_.end()) continue;
    if (const SweepPoint* point = sweep->second.find(scheme, subject())) return point;
  }
  return nullptr;
}

QString SweepPage::explanation() const {
  if (!failure_.isEmpty()) return failure_;
  if (lacksWeights(document_) && !document_.fixed()->sweep) {
    return "This analysis was saved without a sweep, and holds no weights to make one.";
  }
  const Subject tensor = subject();
  QString text = tensor ? toQString(document_.results().info(*tensor).name) : "The whole model";
  if (allows(*document_.results().model(), Measure::Divergence)) {
    const bool shares = predictedKlWithout(document_.results(), tensor).has_value();
    text += shares ? ": its share of the predicted KL" : ": its predicted KL";
  }
  text += ", by bit width and block size";
  const std::string& target = document_.results().model()->preparation.target;
  if (!target.empty()) text += ", as far as " + toQString(target) + " allows";
  if (!tensor && !recipeOf(document_).rules.empty()) {
    text += ". The rules are not counted here, and stay in force";
  }
  return text + '.';
}

void SweepPage::restart() {
  stopped_ = false;
  failure_.clear();
  refresh();
}

void SweepPage::refresh() {
  const auto& model = document_.results().model();
  if (!isVisible() || !model) return;
  if (const bool all = document_.recipe().all; std::exchange(measuredAll_, all) != all) {
    sweeping_.drop();
    measured_.erase(std::nullopt);
  }
  const OptionalScheme current = currentScheme();
  const std::string_view family = current ? current->type->family : std::string_view();
  if (std::exchange(currentFamily_, family) != family) chosenFamily_ = {};
  const std::vector<std::string_view> before = plan_.families;
  plan_ = planSweep(model->preparation.target, current, chosenFamily_);
  if (plan_.families != before) {
    family_->clear();
    for (const std::string_view name : plan_.families) family_->addItem(toQString(name));
  }
  family_->setCurrentText(toQString(plan_.family));
  note_->setText(explanation());
  setLook(note_, failure_.isEmpty() ? "muted" : "warning");
  view_->setContent({plan_, [this](const Scheme& scheme) { return find(scheme); }, current,
                     document_.fixed() == nullptr, lacksWeights(document_),
                     pinnedPointOf(document_, subject()),
                     predictedKlWithout(document_.results(), subject())});
  measureNext();
}

void SweepPage::measureNext() {
  std::vector<Scheme> missing = plan_.schemes();
  schemesDone_.total = std::ssize(missing);
  schemesDone_.done = static_cast<std::int64_t>(
      std::erase_if(missing, [this](const Scheme& scheme) { return find(scheme) != nullptr; }));
  if (missing.empty() || lacksWeights(document_)) {
    sweeping_.drop();
    return progress_->finish();
  }
  if (stopped_) {
    return progress_->offerResume(
        QString("Stopped at %1 of %2 schemes").arg(schemesDone_.done).arg(schemesDone_.total));
  }
  // A change of scheme may reorder the plan, which does not stop a scheme that is still missing.
  if (sweeping_.isBusy() && running_.first == subject() &&
      std::count(missing.begin(), missing.end(), running_.second) > 0)
    return;
  const std::pair next(subject(), missing.front());
  running_ = next;
  progress_->start("Sweeping");
  showProgress(0);
  sweeping_.start(
      Queue::Background,
      [model = document_.results().model(), next, all = measuredAll_](Quantizer& quantizer,
                                                                      Task& task) {
        const auto tensors = next.first ? std::vector{*next.first} : sweptTensors(*model, all);
        return runSweep(quantizer, model, tensors, {&next.second, 1}, task);
      },
      [this, owner = next.first](Sweep one) {
        Sweep& sweep = measured_[owner];
        sweep.tensors = std::move(one.tensors);
        sweep.entries.push_back(std::move(one.entries.front()));
        refresh();
      });
}

void SweepPage::showProgress(double shareOfScheme) {
  progress_->setProgress(
      {schemesDone_.done * kStepsPerScheme + qRound(shareOfScheme * kStepsPerScheme),
       schemesDone_.total * kStepsPerScheme});
}

void SweepPage::stop(const QString& why) {
  sweeping_.drop();
  stopped_ = true;
  failure_ = why;
  refresh();
}

void SweepPage::adopt(const Scheme& scheme) {
  if (scheme == currentScheme()) return;
  Recipe recipe = document_.recipe();
  const bool takesRules = document_.target() == nullptr || !document_.target()->oneScheme;
  if (const Subject tensor = subject(); tensor && takesRules) {
    const std::string pattern = exactPattern(document_.results().info(*tensor).name);
    std::erase_if(recipe.rules, [&](const Recipe::Rule& rule) { return rule.match == pattern; });
    recipe.rules.insert(recipe.rules.begin(), {pattern, scheme});
  } else {
    recipe = withoutPreset(recipe);
    recipe.defaultScheme = scheme;
  }
  document_.setRecipe(recipe, "scheme from the sweep", Edit::Single);
}

}  // namespace quantscope
