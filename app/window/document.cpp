#include "app/window/document.h"

#include <QJsonDocument>
#include <algorithm>
#include <future>
#include <utility>

#include "app/window/live_analysis.h"
#include "engine/analysis/alignment.h"
#include "engine/analysis/assignment.h"
#include "engine/analysis/fixed_results.h"
#include "engine/analysis/pages.h"
#include "engine/inspect/stored_types.h"
#include "engine/recipe/recipe_edits.h"
#include "engine/session/recall_request.h"
#include "engine/session/rival_request.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

/// What the headers alone tell of a recipe.
struct Assigned {
  std::vector<Assignment> assignments;
  ResultStore::Sizes sizes;
};

std::shared_ptr<Assigned> assignedBy(const AnalyzeRequest& request) {
  auto all = std::make_shared<Assigned>(
      Assigned{assignSchemes(*request.model, request.recipe), {request.model->originalBytes()}});
  for (const Assignment& assignment : all->assignments) all->sizes.after += assignment.bytes;
  return all;
}

}  // namespace

Document::Document()
    : setting_{.recipe{.defaultScheme = usualSchemeOf(nullptr)}},
      history_([this](const Setting& setting) { restore(setting); }),
      scheduler_([this](const DeviceInfo& device) {
        const auto announce = [this, device] {
          device_ = device;
          emit deviceChanged();
        };
        QMetaObject::invokeMethod(this, announce, Qt::QueuedConnection);
      }) {
  connect(&selection_, &Selection::tensorChanged, this, [this] {
    focus_ = selection_.tensor().value_or(kNoFocus);
    isSelectionAutomatic_ = false;
  });
  for (RequestTracker* tracker : {&opening_, &analyzing_}) {
    connect(tracker, &RequestTracker::stopped, this, &Document::activityChanged);
    connect(tracker, &RequestTracker::failed, this, &Document::activityChanged);
  }
  connect(&preparing_, &RequestTracker::failed, this, &Document::abandonPreparation);
  connect(&recalling_, &RequestTracker::failed, this, &Document::activityChanged);
  connect(&pinning_, &RequestTracker::failed, this, [this](const QString& message) {
    unpin();
    emit failed("A is unpinned. " + message);
  });
  connect(&changingDevice_, &RequestTracker::failed, this, [this] {
    deviceChoice_ = workingChoice_;
    emit deviceChanged();
  });
  for (RequestTracker* tracker :
       {&opening_, &analyzing_, &preparing_, &recalling_, &changingDevice_}) {
    connect(tracker, &RequestTracker::failed, this, &Document::failed);
  }
  connect(&preparing_, &RequestTracker::progressed, this, &Document::progressed);
  connect(&analyzing_, &RequestTracker::progressed, this, &Document::progressed);
  servePages();
  useDevice(DeviceChoice::Auto);
}

void Document::open(const std::filesystem::path& path) {
  if (openerOwner_) return opener_(path);
  openProject(isProjectFile(path) ? OpenProjectRequest{path} : OpenProjectRequest{{}, path});
}

void Document::setOpener(QObject* owner, Opener opener) {
  openerOwner_ = owner;
  opener_ = std::move(opener);
}

void Document::openProject(const OpenProjectRequest& request) {
  opening_.start(Queue::Files, request, [this](const OpenedProject& opened) {
    if (opened.model) {
      resume(opened);
    } else {
      emit activityChanged();
      emit failed("The project's model does not open. " + toQString(opened.failure));
    }
    emit projectOpened(opened);
  });
  emit activityChanged();
}

void Document::resume(const OpenedProject& opened) {
  const auto objectOf = [](const std::string& text) {
    return QJsonDocument::fromJson(QByteArray::fromStdString(text)).object();
  };
  const Project::Work& work = opened.project.work;
  emit leaving();
  pageStates_.beginReplacing(objectOf(work.pages), objectOf(opened.project.measured.pages));
  if (opened.isResumed) {
    setting_.recipe = work.setting.recipe;
    effort_ = work.effort;
    recipeFile_.clear();
  }
  refined_ = noneRefined_;
  opened.isResumed ? setModel(opened.model) : showOpened(opened.model);
  if (opened.isResumed) emit recipeChanged();
  if (opened.project.view.refined) recallRefined();
  if (work.pinned) {
    pinnedRecipe_ = work.pinned;
    pinnedSource_ = work.pinnedWeights;
    pinnedRefined_ = pinnedSource_.isPlain() ? noneRefined_ : nullptr;
    analyzePinned();
  }
  pageStates_.endReplacing();
}

/// A file that is quantized already is shown as it is, and the recipe waits for the next model.
void Document::showOpened(ModelPointer model) {
  const bool isQuantized = !model->fixed && isQuantizedFile(*model);
  const Recipe before = recipe();
  if (setAside_ && before == Recipe()) setting_.recipe = *setAside_;
  setAside_.reset();
  if (isQuantized) setAside_ = std::exchange(setting_.recipe, {});
  setModel(std::move(model));
  if (recipe() == before && !isQuantized) return;
  emit recipeChanged();  // That takes the model's notices away.
  QStringList notices = asSentences(results_.model()->notices);
  if (isQuantized) {
    notices.prepend("This model is quantized already, and shown as it is: " +
                    toQString(describeStoredTypes(*results_.model())) +
                    ". To measure it, open its original and drop it on the Budget plot.");
  }
  if (!notices.isEmpty()) emit noticed(notices.join('\n'));
}

void Document::setModel(ModelPointer model) {
  preparing_.drop();
  recalling_.drop();
  beforeComparison_.reset();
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
  const QStringList notices = asSentences(results_.model()->notices);
  if (!notices.isEmpty()) emit noticed(notices.join('\n'));
}

void Document::beginComparison(ModelPointer comparison) {
  emit leaving();
  BeforeComparison before =
      beforeComparison_.value_or(BeforeComparison{results_.model(), pinnedRecipe_});
  setModel(std::move(comparison));
  beforeComparison_ = std::move(before);
}

void Document::endComparison() {
  const BeforeComparison before =
      beforeComparison_.value_or(BeforeComparison{results_.model()->source});
  setModel(before.model);
  pinnedRecipe_ = before.pinned;
  if (pinnedRecipe_) analyzePinned();
}

void Document::setRecipe(const Recipe& recipe, const QString& what, Edit edit) {
  if (recipe == setting_.recipe || fixed()) return;
  wantedRecipe_.reset();
  Setting before = setting_;
  setting_.recipe = recipe;
  const QString notice = toQString(fitToTarget(setting_.recipe, target()));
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
                              std::optional<RecipeSource> source) {
  if (!isEditable()) return;
  if (preparation == setting_.preparation && !source && !preparing_.isBusy()) return;
  prepare(preparation, std::move(source), what);
}

void Document::restore(const Setting& setting) {
  if (setting.preparation != preparation()) return prepare(setting.preparation, setting.recipe, {});
  const bool wasPreparing = preparing_.isBusy();
  preparing_.drop();
  takeRecipe(setting.recipe);
  if (wasPreparing) emit preparationChanged();
  analyze();
}

/// Without `what`, the history does not hear of it.
void Document::prepare(const Preparation& preparation, std::optional<RecipeSource> source,
                       const QString& what) {
  wanted_ = preparation;
  if (source || !preparing_.isBusy()) wantedRecipe_ = std::move(source);
  assigning_.drop();
  analyzing_.drop();
  preparing_.start(Queue::Files, PrepareRequest{results_.model(), preparation, wantedRecipe_, true},
                   [this, preparation, what](Prepared prepared) {
                     adopt(std::move(prepared), preparation, what);
                   });
  results_.markStale();
  emit activityChanged();
}

void Document::adopt(Prepared prepared, const Preparation& preparation, const QString& what) {
  Setting before = setting_;
  setting_.preparation = preparation;
  QStringList notices{takeRecipe(std::exchange(wantedRecipe_, {}) ? prepared.recipe : recipe())};
  const bool isNew = prepared.model != results_.model();
  std::erase_if(prepared.notices, [&](const std::string& notice) {
    return !isNew && std::ranges::count(prepared.model->notices, notice) > 0;
  });
  notices << asSentences(prepared.notices);
  if (isNew) showModel(std::move(prepared.model));
  if (!what.isEmpty()) history_.record(std::move(before), setting_, what, Edit::Single);
  emit preparationChanged();
  analyze();

  if (pinnedRecipe_ && fitToTarget(*pinnedRecipe_, target()).empty()) {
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
  const bool wasAutomatic = isSelectionAutomatic_;
  pinning_.drop();
  if (unaligned(model) != unaligned(results_.model())) {
    recalling_.drop();
    if (!pinnedSource_.isPlain()) pinnedRefined_ = nullptr;
  }
  if (pinned_.model()) pinned_.setModel(nullptr);
  selection_.selectTensor(std::nullopt);
  results_.setModel(std::move(model));
  selection_.selectTensor(same);
  isSelectionAutomatic_ = wasAutomatic;
}

/// Returns what the user should hear of schemes that had to change.
QString Document::takeRecipe(Recipe recipe) {
  QString notice = toQString(fitToTarget(recipe, target()));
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

RequestInputs Document::inputs() const {
  return {results_.model(), fixed() ? fixed()->recipe.value_or(Recipe()) : recipe(), recipeFile_};
}

void Document::setRefined(RefinedPointer refined) {
  recalling_.drop();
  refined_ = std::move(refined);
  results_.markStale();
  analyze();
}

bool Document::isRefined() const {
  return isRecalling() || results_.refinedCount() > 0 ||
         (refined_ != noneRefined_ && !results_.isComplete());
}

void Document::recallRefined() {
  recalling_.start(Queue::SlowViews, RecallRequest{results_.model(), recipe(), effort_},
                   [this](RefinedPointer refined) {
                     if (refined) return setRefined(std::move(refined));
                     emit activityChanged();
                     emit noticed(
                         "The model is rounded plainly, as the disk has no refined codes for these "
                         "weights and this calibration. Refine makes them again.");
                   });
  emit activityChanged();
}

void Document::setEffort(Effort effort) {
  if (std::exchange(effort_, effort) == effort) return;
  if (refined_ != noneRefined_ || isRecalling()) return roundPlainly();
  emit activityChanged();  // As that would, so that the project is saved.
}

void Document::pin() {
  if (!isEditable()) return;
  pinnedRecipe_ = recipe();
  pinnedSource_ = {.refined = isRefined() ? std::optional(effort_) : std::nullopt};
  pinnedRefined_ = isRecalling() ? nullptr : refined_;
  if (!results_.isComplete() || isRecalling()) return analyzePinned();
  pinning_.drop();
  pinned_.setAll(results_.model(), results_.results(), *results_.totals());
}

void Document::pinFile(const std::filesystem::path& path, const RivalFile& file) {
  pinnedRecipe_ = file.recipe;
  pinnedSource_ = {path};
  pinnedRefined_ = file.weights ? file.weights : noneRefined_;
  analyzePinned();
  if (file.weights) return;
  emit noticed(
      "A has this file's mixture, but is rounded here, since this target stores weights in "
      "another way than the file.");
}

void Document::unpin() {
  pinning_.drop();
  if (std::exchange(pinnedRecipe_, std::nullopt)) pinned_.setModel(nullptr);
}

void Document::recallPinned() {
  if (const std::filesystem::path path = pinnedSource_.file; !path.empty()) {
    return pinning_.start(Queue::SlowViews, ReadRivalRequest{unaligned(results_.model()), path},
                          [this, path](const RivalFile& file) { pinFile(path, file); });
  }
  pinning_.start(
      Queue::SlowViews, RecallRequest{results_.model(), *pinnedRecipe_, *pinnedSource_.refined},
      [this](const RefinedPointer& refined) {
        pinnedRefined_ = refined ? refined : noneRefined_;
        if (!refined) pinnedSource_ = {};
        analyzePinned();
        if (refined) return;
        emit noticed(
            "A is rounded plainly now, as the disk has no refined codes for these weights and this "
            "calibration.");
      });
}

void Document::analyzePinned() {
  pinned_.setModel(results_.model());
  if (!pinnedRefined_) return recallPinned();
  pinning_.start(
      Queue::Background,
      [request = AnalyzeRequest{results_.model(), *pinnedRecipe_, {}, Accuracy::Preview},
       refined = pinnedRefined_](Quantizer& quantizer, Task& task) {
        return analyzeWith(refined, request, quantizer, task);
      },
      [this](AnalysisResult analysis) {
        pinned_.setAll(results_.model(), analysis.results, std::move(analysis.totals));
      });
}

void Document::useDevice(DeviceChoice choice) {
  deviceChoice_ = choice;
  changingDevice_.start(Queue::Analysis, scheduler_.deviceRequest({.choice = choice}),
                        [this](const DeviceInfo&) { workingChoice_ = deviceChoice_; });
  results_.markStale();
  analyze();
}

void Document::stop() {
  if (opening_.isBusy()) return opening_.stop();
  if (preparing_.isBusy()) return abandonPreparation();
  analyzing_.stop();
}

void Document::analyze() {
  if (!results_.model() || preparing_.isBusy()) return;
  if (auto model = alignedFor(results_.model(), recipe()); model != results_.model()) {
    showModel(std::move(model));
    if (pinnedRecipe_) analyzePinned();
  }
  const AnalyzeRequest request{results_.model(), recipe(),
                               [&focus = focus_] {
                                 const std::size_t tensor = focus;
                                 return tensor == kNoFocus ? std::nullopt : std::optional(tensor);
                               },
                               Accuracy::Preview};

  // The assignments need no device, so whichever thread is free first makes them. They are shown
  // before any result.
  const auto assigned = std::async(std::launch::deferred, assignedBy, request).share();
  const auto showOnce = [this, assigned] {
    if (!assigning_.isStarted()) return;
    assigning_.drop();
    showAssignments(std::move(assigned.get()->assignments), assigned.get()->sizes);
  };
  assigning_.start(
      Queue::Pages, [assigned](Task&) { return assigned.get(); },
      [showOnce](const auto&) { showOnce(); });
  analyzing_.startWithPartials<AnalysisNews>(
      Queue::Analysis,
      [request, assigned, refined = refined_](Quantizer& quantizer, Task& task, const auto& send) {
        assigned.get();
        return analyzeLive(refined, request, quantizer, task, send);
      },
      [this, showOnce](Totals totals) {
        showOnce();
        results_.setTotals(std::move(totals));
        emit activityChanged();
      },
      [this, showOnce](const AnalysisNews& news) {
        showOnce();
        if (news.estimate) return results_.setEstimates(news.results, *news.estimate);
        results_.addResults(news.results);
      });
  emit activityChanged();
}

Document::Activity Document::activity() const {
  if (opening_.isBusy()) return Activity::Opening;
  if (preparing_.isBusy()) return Activity::Preparing;
  if (analyzing_.isBusy()) return Activity::Analyzing;
  return results_.model() && !results_.isComplete() ? Activity::Stopped : Activity::Idle;
}

void Document::showAssignments(std::vector<Assignment> all, ResultStore::Sizes sizes) {
  const auto quantized = std::find_if(all.begin(), all.end(),
                                      [](const Assignment& one) { return one.scheme.has_value(); });
  const bool anyIsQuantized = quantized != all.end();
  const auto first = static_cast<std::size_t>(anyIsQuantized ? quantized - all.begin() : 0);
  results_.setPlan(std::move(all), sizes);

  // A kept tensor has little to show, so it stays selected only if the user chose it.
  const auto selected = selection_.tensor();
  const bool isDull = selected && isSelectionAutomatic_ && results_.isKept(*selected);
  if (selected ? !(isDull && anyIsQuantized) : results_.size() == 0) return;
  selection_.selectTensor(first);
  isSelectionAutomatic_ = true;
}

void Document::servePages() {
  const auto bytesOf = [this](int plane, Range bytes) {
    return
        [&backend = *pageBackend_, model = results_.model(), result = pages_.result(), plane,
         bytes](Task& task) { return readBytePage(backend, *model, *result, plane, bytes, task); };
  };
  const auto keep = [this](auto page) { pages_.add(std::move(page)); };
  connect(&paging_, &RequestTracker::failed, &pages_, &PackedPages::fail);
  connect(&pages_, &PackedPages::resultChanged, &paging_, &RequestTracker::drop);
  connect(&pages_, &PackedPages::bytesWanted, this, [=, this](int plane, Range bytes) {
    paging_.add(Queue::Pages, bytesOf(plane, bytes), keep);
  });
  connect(&pages_, &PackedPages::runWanted, this, [=, this](int plane, Range bytes) {
    paging_.add(Queue::Pages, bytesOf(plane, bytes),
                [this](const BytePage& page) { emit pages_.runArrived(page); });
  });
  connect(&pages_, &PackedPages::weightsWanted, this, [=, this](Range weights) {
    paging_.add(
        Queue::Pages,
        [&backend = *pageBackend_, model = results_.model(), result = pages_.result(),
         weights](Task& task) { return readWeightPage(backend, *model, *result, weights, task); },
        keep);
  });
}

}  // namespace quantscope
