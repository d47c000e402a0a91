#include "app/window/heat_map_feed.h"

#include "engine/inspect/scan.h"
#include "widgets/common/wording.h"
#include "widgets/plots/pinned.h"

namespace quantscope {
namespace {

/// A turning wheel or a drag asks once, not for every step.
constexpr int kDelayMs = 40;

}  // namespace

QString whyNoWeights(Document& document) {
  const ResultStore& store = document.results();
  const auto tensor = document.selection().tensor();
  if (!tensor) return "No tensor is selected.";
  if (!hasWeights(*store.model()))
    return "A saved analysis holds no weights. Open the model itself to look inside.";
  return store.result(*tensor) ? "" : "No result yet.";
}

QString whyNotQuantized(Document& document) {
  if (QString why = whyNoWeights(document); !why.isEmpty()) return why;
  const ResultStore& store = document.results();
  const std::size_t tensor = *document.selection().tensor();
  if (store.statistics(tensor)) return {};
  return store.isQuantized(tensor) ? "No result yet." : reasonText(*store.assignment(tensor));
}

HeatMapFeed::HeatMapFeed(Document& document, HeatMapPlot& plot)
    : document_(document), plot_(plot), job_(document.bridge()) {
  delay_.setSingleShot(true);
  connect(&delay_, &QTimer::timeout, this, &HeatMapFeed::refresh);
  connect(&document.selection(), &Selection::tensorChanged, this, &HeatMapFeed::showTensor);
  connect(&document.results(), &ResultStore::modelChanged, this, &HeatMapFeed::showTensor);
  connect(&document.results(), &ResultStore::changed, this, [this] {
    const auto tensor = document_.selection().tensor();
    if (tensor && document_.results().isStale(*tensor)) plot_.setStale(true);
    refreshSoon();
  });
  connect(&document.pinned(), &ResultStore::changed, this, &HeatMapFeed::refreshSoon);
  connect(&plot, &HeatMapPlot::wishChanged, this, &HeatMapFeed::refreshSoon);
  connect(&job_, &Job::failed, &plot, &HeatMapPlot::setMessage);
  showTensor();
}

void HeatMapFeed::showTensor() {
  const auto tensor = document_.selection().tensor();
  job_.drop();
  asked_.reset();
  plot_.setTensor(tensor ? &document_.results().info(*tensor) : nullptr);
  refresh();
}

void HeatMapFeed::refreshSoon() {
  if (!delay_.isActive()) delay_.start(kDelayMs);
}

void HeatMapFeed::refresh() {
  QString why = whyNoWeights(document_);
  const ResultStore& store = document_.results();
  const std::size_t tensor = document_.selection().tensor().value_or(0);
  Wish wish{.quantity = plot_.quantity(), .area = plot_.area(), .mostCells = plot_.mostCells()};
  if (why.isEmpty()) {
    wish.result = store.result(tensor);
    const Choice& scheme = wish.result->assignment.scheme;
    // All that a kept tensor has is better than a message.
    if (!scheme) wish.quantity = Quantity::Weights;
    if (scheme) wish.pinned = pinnedResult(store, &document_.pinned(), tensor);
    if (!hasQuantity(store.info(tensor), *wish.result, wish.quantity)) {
      why = scheme ? "This scheme stores no scales." : reasonText(wish.result->assignment);
    }
  }
  if (!why.isEmpty() || !plot_.isVisible()) {
    if (job_.isBusy() || !why.isEmpty()) asked_.reset();
    job_.drop();
    if (!why.isEmpty()) plot_.setMessage(why);
    return;
  }
  if (wish != asked_) start(wish);
  if (!job_.isBusy()) plot_.setStale(store.isStale(tensor));
}

void HeatMapFeed::start(const Wish& wish) {
  if (asked_ && (asked_->result != wish.result || asked_->quantity != wish.quantity)) {
    plot_.setStale(true);
  }
  if (!plot_.picture()) plot_.setMessage("Reading the tensor…");
  asked_ = wish;
  job_.start(
      [wish, model = document_.results().model()](Quantizer& quantizer, Task& task) {
        const auto mapOf = [&](const TensorResult& result, Quantity quantity) {
          return heatMapOf(quantizer, model, result, quantity, wish.area, wish.mostCells, task);
        };
        HeatMap map = mapOf(*wish.result, wish.quantity);
        return HeatPicture(std::move(map), wish.pinned
                                               ? std::optional(mapOf(*wish.pinned, Quantity::Error))
                                               : std::nullopt);
      },
      [this, tensor = wish.result->tensor](HeatPicture picture) {
        plot_.setPicture(std::move(picture));
        plot_.setStale(document_.results().isStale(tensor));
      });
}

}  // namespace quantscope
