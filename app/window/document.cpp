#include "app/window/document.h"

#include <algorithm>
#include <utility>

#include "engine/analysis/alignment.h"
#include "engine/recipe/recipe_edits.h"
#include "engine/targets/prepare.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

using Lane = Bridge::Lane;

constexpr auto kFirstScheme = "int4";

/// Moves each scheme to the nearest that the target holds. Tells of the first that had to move.
QString fitToTarget(Recipe& recipe, const Target* target) {
  QString notice;
  const auto fit = [&](OptionalScheme& scheme) {
    const std::string reason = target && scheme ? target->refusal(*scheme) : "";
    if (reason.empty()) return;
    const Scheme nearest = nearestAccepted(*target, *scheme);
    if (notice.isEmpty()) {
      notice = QString("%1 cannot hold %2: %3. It became %4.")
                   .arg(toQString(target->name), toQString(shortName(scheme)), toQString(reason),
                        toQString(shortName(nearest)));
    }
    scheme = nearest;
  };
  fit(recipe.defaultScheme);
  for (Recipe::Rule& rule : recipe.rules) fit(rule.scheme);
  try {
    if (target) requireAccepted(*target, recipe);
  } catch (const SchemeError& error) {  // It takes one scheme for all tensors.
    recipe.rules.clear();
    notice = toQString(error.what()) + ". The rules are left out.";
  }
  return notice;
}

}  // namespace

Document::Document()
    : setting_{.recipe{.defaultScheme = parseScheme(kFirstScheme)}},
      history_([this](const Setting& setting) { restore(setting); }),
      bridge_([this](const DeviceInfo& device) {
        device_ = device;
        emit deviceChanged();
      }) {
  connect(&selection_, &Selection::tensorChanged, this, [this] {
    if (const auto tensor = selection_.tensor()) bridge_.scheduler().focus(*tensor);
  });
  connect(&preparing_, &Job::progressed, this, &Document::progressed);
  connect(&preparing_, &Job::failed, this, [this](const QString& message) {
    abandonPreparation();
    emit failed(message);
  });
  connect(&pinning_, &Job::failed, this, [this](const QString& message) {
    unpin();
    emit failed(message);
  });
  servePages();
  useDevice(DeviceChoice::Auto);
}

void Document::open(const std::filesystem::path& path) {
  bridge_.follow(Lane::Open, bridge_.scheduler().open(path),
                 onEvents([this](event::Opened& opened) { setModel(std::move(opened.model)); },
                          [this](event::Stopped&) { emit activityChanged(); },
                          [this](event::Failed& failure) {
                            emit activityChanged();
                            emit failed(toQString(failure.message));
                          }));
  emit activityChanged();
}

void Document::setModel(ModelPointer model) {
  preparing_.drop();
  parked_.reset();
  unpin();
  history_.clear();
  setting_.preparation = model->preparation;
  selection_.selectTensor(std::nullopt);
  model = alignedFor(model, recipe());
  results_.setModel(std::move(model));
  emit opened();
  emit preparationChanged();
  if (!fixed()) takeRecipe(recipe());
  analyze();
  QStringList notices;
  for (const std::string& notice : results_.model()->notices) {
    notices << capitalized(toQString(notice));
  }
  if (!notices.isEmpty()) emit noticed(notices.join('\n'));
}

void Document::beginComparison(ModelPointer comparison) {
  Parked parked = parked_.value_or(Parked{results_.model(), pinnedRecipe_});
  setModel(std::move(comparison));
  parked_ = std::move(parked);
}

void Document::endComparison() {
  const Parked parked = parked_.value_or(Parked{results_.model()->source});
  setModel(parked.model);
  pinnedRecipe_ = parked.pinned;
  if (pinnedRecipe_) analyzePinned();
}

void Document::setRecipe(const Recipe& recipe, const QString& what, Edit edit) {
  if (recipe == setting_.recipe || fixed()) return;
  wantedRecipe_ = {};
  Setting before = setting_;
  setting_.recipe = recipe;
  const QString notice = fitToTarget(setting_.recipe, target());
  if (before != setting_) {
    analyze();  // First, so that the device works while the views are told.
    announceRecipe();
    history_.record(std::move(before), setting_, what, edit);
  }
  if (!notice.isEmpty()) emit noticed(notice);
}

void Document::setDefaultScheme(const OptionalScheme& scheme) {
  Recipe chosen = withoutPreset(recipe());
  chosen.defaultScheme = scheme;
  setRecipe(chosen);
}

void Document::setPreparation(const Preparation& preparation, const QString& what,
                              RecipeMaker makeRecipe) {
  if (!isEditable()) return;
  if (preparation == setting_.preparation && !makeRecipe && !preparing_.isBusy()) return;
  prepare(preparation, std::move(makeRecipe), what);
}

void Document::restore(const Setting& setting) {
  if (setting.preparation != preparation()) {
    return prepare(setting.preparation, [setting](const PreparedModel&) { return setting.recipe; },
                   {});
  }
  const bool wasPreparing = preparing_.isBusy();
  preparing_.drop();
  takeRecipe(setting.recipe);
  if (wasPreparing) emit preparationChanged();
  analyze();
}

/// Without `what`, the history does not hear of it.
void Document::prepare(const Preparation& preparation, RecipeMaker makeRecipe,
                       const QString& what) {
  wanted_ = preparation;
  if (makeRecipe || !preparing_.isBusy()) wantedRecipe_ = std::move(makeRecipe);
  bridge_.drop(Lane::Analysis);
  preparing_.start(
      [model = results_.model(), preparation, makeRecipe = wantedRecipe_](Task& task) {
        Prepared prepared{quantscope::prepare(model, preparation, task)};
        if (makeRecipe) prepared.recipe = makeRecipe(*prepared.model);
        return prepared;
      },
      [this, preparation, what](Prepared prepared) {
        adopt(std::move(prepared), preparation, what);
      });
  results_.markStale();
  emit activityChanged();
}

void Document::adopt(Prepared prepared, const Preparation& preparation, const QString& what) {
  Setting before = setting_;
  setting_.preparation = preparation;
  if (!std::exchange(wantedRecipe_, {})) prepared.recipe.reset();
  QStringList notices{takeRecipe(prepared.recipe.value_or(recipe()))};
  if (prepared.model != results_.model()) {
    for (const std::string& notice : prepared.model->notices) {
      notices << capitalized(toQString(notice));
    }
    showModel(std::move(prepared.model));
  }
  if (!what.isEmpty()) history_.record(std::move(before), setting_, what, Edit::Single);
  emit preparationChanged();
  analyze();

  if (pinnedRecipe_ && fitToTarget(*pinnedRecipe_, target()).isEmpty()) {
    analyzePinned();
  } else if (pinnedRecipe_) {
    unpin();
    notices << "A is unpinned, as this target cannot hold it.";
  }
  notices.removeAll({});
  if (!notices.isEmpty()) emit noticed(notices.join('\n'));
}

void Document::abandonPreparation() {
  preparing_.drop();
  emit preparationChanged();
  analyze();
}

/// Another preparation of the same model, in which tensors may have moved.
void Document::showModel(ModelPointer model) {
  const auto selected = selection_.tensor();
  const auto same = selected ? model->find(results_.info(*selected).name) : std::nullopt;
  pinning_.drop();
  if (pinned_.model()) pinned_.setModel(nullptr);
  selection_.selectTensor(std::nullopt);
  results_.setModel(std::move(model));
  selection_.selectTensor(same);
}

/// Returns what the user should hear of schemes that had to change.
QString Document::takeRecipe(Recipe recipe) {
  QString notice = fitToTarget(recipe, target());
  if (recipe == setting_.recipe) return notice;
  setting_.recipe = std::move(recipe);
  announceRecipe();
  return notice;
}

void Document::announceRecipe() {
  results_.markStale();
  emit recipeChanged();
}

const FixedResults* Document::fixed() const {
  return results_.model() ? results_.model()->fixed.get() : nullptr;
}

const Target* Document::target() const { return targetNamed(preparation().target); }

void Document::pin() {
  if (!isEditable()) return;
  pinnedRecipe_ = recipe();
  if (!results_.isComplete()) return analyzePinned();
  pinning_.drop();
  pinned_.setAll(results_.model(), results_.results(), *results_.totals());
}

void Document::unpin() {
  pinning_.drop();
  if (std::exchange(pinnedRecipe_, std::nullopt)) pinned_.setModel(nullptr);
}

void Document::analyzePinned() {
  using Analysis = std::pair<std::vector<ResultPointer>, Totals>;
  pinned_.setModel(results_.model());
  pinning_.start(
      [model = results_.model(), recipe = *pinnedRecipe_](Quantizer& quantizer, Task& task) {
        const std::vector<ResultPointer> results =
            quantizer.analyze(alignedFor(model, recipe), recipe, task);
        return Analysis(results, totalsOf(*model, results));
      },
      [this](Analysis analysis) {
        pinned_.setAll(results_.model(), analysis.first, std::move(analysis.second));
      });
}

void Document::useDevice(DeviceChoice choice) {
  deviceChoice_ = choice;
  bridge_.follow(Lane::Device, bridge_.scheduler().useDevice({.choice = choice}),
                 onEvents([this](event::DeviceReady&) { workingChoice_ = deviceChoice_; },
                          [this](event::Failed& failure) {
                            deviceChoice_ = workingChoice_;
                            emit deviceChanged();
                            emit failed(toQString(failure.message));
                          }));
  results_.markStale();
  analyze();
}

void Document::stop() {
  if (bridge_.isBusy(Lane::Open)) return bridge_.stop(Lane::Open);
  if (preparing_.isBusy()) return abandonPreparation();
  bridge_.stop(Lane::Analysis);
}

void Document::analyze() {
  if (!results_.model() || preparing_.isBusy()) return;
  if (auto model = alignedFor(results_.model(), recipe()); model != results_.model()) {
    showModel(std::move(model));
    if (pinnedRecipe_) analyzePinned();
  }
  bridge_.follow(Lane::Analysis,
                 bridge_.scheduler().analyze(results_.model(), recipe(), selection_.tensor()),
                 onEvents([this](event::Planned& plan) { adopt(plan); },
                          [this](event::Results& event) { results_.addResults(event.results); },
                          [this](event::Progressed& event) { emit progressed(event.progress); },
                          [this](event::Analyzed& event) {
                            results_.setTotals(std::move(event.totals));
                            emit activityChanged();
                          },
                          [this](event::Stopped&) { emit activityChanged(); },
                          [this](event::Failed& failure) {
                            emit activityChanged();
                            emit failed(toQString(failure.message));
                          }));
  emit activityChanged();
}

Document::Activity Document::activity() const {
  if (bridge_.isBusy(Lane::Open)) return Activity::Opening;
  if (preparing_.isBusy()) return Activity::Preparing;
  if (bridge_.isBusy(Lane::Analysis)) return Activity::Analyzing;
  return results_.model() && !results_.isComplete() ? Activity::Stopped : Activity::Idle;
}

void Document::adopt(event::Planned& plan) {
  const std::vector<Assignment>& all = plan.assignments;
  const auto quantized = std::find_if(all.begin(), all.end(),
                                      [](const Assignment& one) { return one.scheme.has_value(); });
  const auto first = static_cast<std::size_t>(quantized == all.end() ? 0 : quantized - all.begin());
  results_.setPlan(std::move(plan.assignments), {plan.originalBytes, plan.bytes});
  if (!selection_.tensor() && results_.size() > 0) selection_.selectTensor(first);
}

void Document::servePages() {
  const Bridge::Handler deliver =
      onEvents([this](event::Bytes& event) { pages_.add(std::move(event.page)); },
               [this](event::Readings& event) { pages_.add(std::move(event.page)); },
               [this](event::Failed& failure) { pages_.fail(toQString(failure.message)); });
  connect(&pages_, &PackedPages::resultChanged, this, [this] { bridge_.drop(Lane::Pages); });
  connect(&pages_, &PackedPages::bytesWanted, this, [this, deliver](int plane, Range bytes) {
    bridge_.follow(Lane::Pages,
                   bridge_.scheduler().bytes(results_.model(), pages_.result(), plane, bytes),
                   deliver);
  });
  connect(&pages_, &PackedPages::runWanted, this, [this](int plane, Range bytes) {
    bridge_.follow(
        Lane::Pages, bridge_.scheduler().bytes(results_.model(), pages_.result(), plane, bytes),
        onEvents([this](event::Bytes& event) { emit pages_.runArrived(event.page); },
                 [this](event::Failed& failure) { pages_.fail(toQString(failure.message)); }));
  });
  connect(&pages_, &PackedPages::weightsWanted, this, [this, deliver](Range weights) {
    bridge_.follow(Lane::Pages,
                   bridge_.scheduler().readings(results_.model(), pages_.result(), weights),
                   deliver);
  });
}

}  // namespace quantscope
