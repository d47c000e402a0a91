#include "app/window/quality_meter.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "app/window/preferences.h"
#include "engine/analysis/alignment.h"
#include "engine/runner/runnable.h"
#include "engine/session/evaluate_request.h"
#include "engine/session/graph_request.h"
#include "widgets/common/wording.h"

namespace quantscope {
namespace {

constexpr std::int64_t kLiveTokens = 2048;
constexpr std::size_t kMostRemembered = 32;  // Each takes about a megabyte.

/// The user has not chosen the built-in text, so it is scored even if a calibration has seen it.
ScoredInput withOverlapRule(ScoredInput input) {
  input.mayOverlap = input.path.empty();
  return input;
}

template <class Run>
auto notingLackOfTrust(std::atomic_bool& lacksTrust, const Run& run) try {
  return run();
} catch (const TrustNeeded&) {
  lacksTrust = true;
  throw;
}

}  // namespace

QualityMeter::QualityMeter(Document& document, QObject* parent)
    : QObject(parent),
      document_(document),
      host_(document.scheduler()),
      input_(withOverlapRule({.tokens = kLiveTokens})),
      live_(preferences::measuresLive()),
      unfit_("No model is open.") {
  // At once, so that the request waits behind the analysis and not behind the window's painting.
  connect(&document, &Document::activityChanged, this, &QualityMeter::followDocument);
  // Later, as the document is in the middle of a change.
  connect(&document.pinned(), &ResultStore::modelChanged, this, &QualityMeter::followDocument,
          Qt::QueuedConnection);
  connect(&host_, &RunnerHost::changed, this, &QualityMeter::advance);
  connect(&host_, &RunnerHost::released, &running_, &RequestTracker::drop);
  connect(&running_, &RequestTracker::failed, this, &QualityMeter::fail);
  followDocument();
}

QualityMeter::State QualityMeter::state() const {
  using enum State;
  if (!unfit_.isEmpty()) return NotRunnable;
  if (!host_.isInstalled()) return NeedsRunner;
  if (!failure_.isEmpty()) return *lacksTrust_ ? NeedsTrust : Failed;
  if (lacksInput()) return NeedsInput;
  if (remembered(variant_) && !readings().stale) return Measured;
  if (awaited()) return Paused;
  const bool isDue = live_ && document_.activity() == Document::Activity::Preparing;
  if (!running_.isBusy() && !isDue) return Waiting;
  return network_ ? Measuring : Starting;
}

bool QualityMeter::hasGraph() const { return model_ && isOnnxGraph(*model_); }

QualityReadings QualityMeter::readings() const {
  const std::optional<Variant> pinned = pinnedVariant();
  const Evaluation* ofPinned = pinned ? remembered(*pinned) : nullptr;
  if (pinned && !ofPinned) ofPinned = recalled(*pinned);
  return {
      .current = shown_ ? &*shown_ : nullptr,
      .pinned = ofPinned,
      .stale = shownVariant_ != variant_ || document_.activity() == Document::Activity::Preparing,
      .running = running_.isBusy()};
}

void QualityMeter::setLive(bool live) {
  if (std::exchange(live_, live) == live) return;
  preferences::setMeasuresLive(live);
  isAsked_ = false;
  if (!live) host_.release();
  advance();
}

void QualityMeter::setInput(const ScoredInput& input) {
  if (std::exchange(input_, withOverlapRule(input)) != withOverlapRule(input)) forgetFigures();
  measure();
}

std::vector<SavedFigure> QualityMeter::figures() const {
  std::vector<SavedFigure> all;
  for (const auto& [variant, evaluation] : remembered_) {
    if (variant.refined == document_.noneRefined())
      all.push_back({digestOf(variant.recipe), evaluation});
  }
  for (const SavedFigure& older : recalled_) {
    if (std::ranges::count(all, older.recipe, &SavedFigure::recipe) == 0) all.push_back(older);
  }
  if (all.size() > kMostRemembered) all.resize(kMostRemembered);
  return all;
}

const Quality* QualityMeter::plainQualityOf(const Recipe& recipe) const {
  const Variant variant{recipe, document_.noneRefined()};
  const Evaluation* known = remembered(variant);
  if (!known) known = recalled(variant);
  return known ? &known->quality : nullptr;
}

void QualityMeter::recall(const ScoredInput& input, std::vector<SavedFigure> figures) {
  if (std::exchange(input_, withOverlapRule(input)) != withOverlapRule(input)) forgetFigures();
  recalled_ = std::move(figures);
  advance();
}

void QualityMeter::measure() {
  host_.lookForInstallation();
  forgetFailure();
  isAsked_ = true;
  if (document_.activity() == Document::Activity::Stopped) document_.analyze();
  advance();
}

void QualityMeter::trustCode() {
  host_.setTrust(true);
  measure();
}

void QualityMeter::pauseFor(Work work) {
  if (!awaited_.insert(work).second) return;
  if (work != Work::Refinement && work != Work::View) host_.release();
  advance();
}

void QualityMeter::resumeAfter(Work work) {
  if (awaited_.erase(work) > 0) advance();
}

/// Later, so that the result of a request is in place, and the one that follows it has begun.
void QualityMeter::giveWayTo(const RequestTracker& tracker, Work work) {
  connect(
      &tracker, &RequestTracker::busyChanged, &tracker,
      [this, &tracker, work] { tracker.isBusy() ? pauseFor(work) : resumeAfter(work); },
      Qt::QueuedConnection);
}

std::optional<QualityMeter::Work> QualityMeter::awaited() const {
  return awaited_.empty() ? std::nullopt : std::optional(*awaited_.begin());
}

void QualityMeter::followDocument() {
  const ModelPointer& model = document_.results().model();
  if (!model) return;
  if (unaligned(model) != model_) followModel(unaligned(model));
  if (std::exchange(device_, document_.deviceChoice()) != device_) {
    host_.release();
    network_.reset();
    forgetFigures();
  }
  if (Variant variant{document_.inputs().recipe, document_.refined()}; variant != variant_) {
    variant_ = std::move(variant);
    isAsked_ = false;
    // Until one setting has been measured, the fault is unlikely to be the setting's.
    if (!remembered_.empty()) forgetFailure();
  }
  advance();
}

void QualityMeter::followModel(const ModelPointer& model) {
  if (!model_ || model_->opened().id() != model->opened().id()) {
    host_.setTrust(false);
    host_.release();
    host_.lookForInstallation();
    network_.reset();
    shown_.reset();
    input_ = withOverlapRule({.tokens = input_.tokens});
  }
  model_ = model;
  isAsked_ = false;
  const std::string reason = whyNotRunnable(*model);
  const QString subject = model->fixed && model->hasWeights() ? "This comparison " : "This model ";
  unfit_ = reason.empty() ? QString() : subject + toQString(reason) + '.';
  if (!reason.empty()) shown_.reset();
  forgetFigures();
}

void QualityMeter::forgetFigures() {
  running_.drop();
  remembered_.clear();
  recalled_.clear();
  shownVariant_.reset();
  forgetFailure();
}

void QualityMeter::forgetFailure() {
  if (!failure_.isEmpty()) emit recovered(std::exchange(failure_, {}));
}

void QualityMeter::fail(const QString& message) {
  failure_ = message;
  host_.lookForInstallation();
  emit changed();
  if (state() == State::Failed) emit failed(message);
}

bool QualityMeter::lacksInput() const {
  return network_ && network_->reads != "text" && input_.path.empty();
}

bool QualityMeter::mayMeasure() const {
  return host_.isInstalled() && obstacle().isEmpty() && !lacksInput();
}

bool QualityMeter::mayRun() const {
  using enum Document::Activity;
  const Document::Activity activity = document_.activity();
  return (live_ || isAsked_) && !awaited() && mayMeasure() && activity != Preparing &&
         activity != Stopped;
}

std::optional<QualityMeter::Variant> QualityMeter::pinnedVariant() const {
  const std::optional<Recipe>& recipe = document_.pinnedRecipe();
  if (!recipe || !document_.pinnedRefined()) return std::nullopt;
  return Variant{*recipe, document_.pinnedRefined()};
}

const Evaluation* QualityMeter::remembered(const Variant& variant) const {
  const auto found = std::ranges::find(remembered_, variant, &Remembered::variant);
  return found == remembered_.end() ? nullptr : &found->evaluation;
}

const Evaluation* QualityMeter::recalled(const Variant& variant) const {
  if (recalled_.empty() || variant.refined != document_.noneRefined()) return nullptr;
  const auto found = std::ranges::find(recalled_, digestOf(variant.recipe), &SavedFigure::recipe);
  return found == recalled_.end() ? nullptr : &found->evaluation;
}

std::optional<QualityMeter::Variant> QualityMeter::nextVariant() const {
  if (!mayRun()) return std::nullopt;
  if (!remembered(variant_)) return variant_;
  const std::optional<Variant> pinned = pinnedVariant();
  return pinned && !remembered(*pinned) ? pinned : std::nullopt;
}

/// Makes the running request the one that is most wanted now.
void QualityMeter::advance() {
  if (const Evaluation* known = remembered(variant_)) {
    show(variant_, *known);
  } else if (const Evaluation* saved = recalled(variant_); saved && shownVariant_ != variant_) {
    show(variant_, *saved);
  }
  if (const std::optional<Variant> next = nextVariant(); !next) {
    running_.drop();
  } else if (!network_) {
    if (!running_.isBusy()) openNetwork();
  } else if (!running_.isBusy() || runningVariant_ != next) {
    evaluate(*next);
  }
  emit changed();
}

void QualityMeter::openNetwork() {
  runningVariant_.reset();
  lacksTrust_ = std::make_shared<std::atomic_bool>();
  running_.start(
      Queue::Network,
      [runner = host_.runner(), model = document_.results().model(), lacksTrust = lacksTrust_](
          Quantizer& quantizer, Task& task) {
        return notingLackOfTrust(*lacksTrust, [&] { return runner->open(model, quantizer, task); });
      },
      [this](NetworkInfo network) {
        network_ = std::move(network);
        advance();
      });
}

void QualityMeter::evaluate(const Variant& variant) {
  runningVariant_ = variant;
  lacksTrust_ = std::make_shared<std::atomic_bool>();
  const EvaluateRequest request{
      host_.runner(), document_.results().model(), variant.recipe, input_, true, variant.refined};
  running_.startWithPartials<Evaluation>(
      Queue::Network,
      [request, lacksTrust = lacksTrust_](Quantizer& quantizer, Task& task, const auto& send) {
        return notingLackOfTrust(*lacksTrust,
                                 [&] { return request(quantizer, task, send).evaluation; });
      },
      [this, variant](Evaluation evaluation) {
        remember(variant, std::move(evaluation));
        advance();
      },
      [this, variant](const Evaluation& evaluation) {
        if (variant != variant_) return;
        // A saved figure is of the whole input, and so better than this one.
        const Evaluation* saved = recalled(variant);
        show(variant, saved ? *saved : evaluation);
        shown_->damage = evaluation.damage;
        emit changed();
      });
}

void QualityMeter::show(const Variant& variant, const Evaluation& evaluation) {
  shown_ = evaluation;
  shownVariant_ = variant;
}

void QualityMeter::remember(const Variant& variant, Evaluation evaluation) {
  remembered_.push_front({variant, std::move(evaluation)});
  if (remembered_.size() <= kMostRemembered) return;
  const bool oldestIsA = remembered_.back().variant == pinnedVariant();
  remembered_.erase(std::prev(remembered_.end(), oldestIsA ? 2 : 1));
}

}  // namespace quantscope
