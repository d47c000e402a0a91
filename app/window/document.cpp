#include "app/window/document.h"

#include <algorithm>
#include <utility>

#include "widgets/common/wording.h"

namespace quantscope {
namespace {

using Lane = Bridge::Lane;

constexpr auto kFirstScheme = "int4";

}  // namespace

Document::Document()
    : recipe_{.defaultScheme = parseScheme(kFirstScheme)},
      bridge_([this](const DeviceInfo& device) {
        device_ = device;
        emit deviceChanged();
      }) {
  connect(&selection_, &Selection::tensorChanged, this, [this] {
    if (const auto tensor = selection_.tensor()) bridge_.scheduler().focus(*tensor);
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

void Document::setModel(std::shared_ptr<const Model> model) {
  selection_.selectTensor(std::nullopt);
  results_.setModel(std::move(model));
  analyze();
}

void Document::setRecipe(const Recipe& recipe) {
  if (recipe == recipe_) return;
  recipe_ = recipe;
  emit recipeChanged();
  results_.markStale();
  analyze();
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

void Document::stop() { bridge_.stop(bridge_.isBusy(Lane::Open) ? Lane::Open : Lane::Analysis); }

void Document::analyze() {
  if (!results_.model()) return;
  bridge_.follow(Lane::Analysis,
                 bridge_.scheduler().analyze(results_.model(), recipe_, selection_.tensor()),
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
