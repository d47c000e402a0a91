#include "app/window/heat_map_feed.h"

#include "engine/inspect/scan.h"
#include "widgets/common/wording.h"
#include "widgets/plots/pinned.h"

namespace quantscope {
namespace {

/// A turning wheel or a drag asks once, not for every step.
constexpr int kDelayMs = 40;

QString whyNoWeights(Document& document) {
  const ResultStore& store = document.results();
  const auto tensor = document.selection().tensor();
  if (!tensor) return "No tensor is selected.";
  if (!store.model()->hasWeights())
    return "A saved analysis holds no weights. Open the model itself to look inside.";
  return store.result(*tensor) ? "" : "No result yet.";
}

}  // namespace

QString whyNotQuantized(Document& document) {
  if (QString why = whyNoWeights(document); !why.isEmpty()) return why;
  const ResultStore& store = document.results();
  const std::size_t tensor = *document.selection().tensor();
  if (store.statistics(tensor)) return {};
  return store.isQuantized(tensor) ? "No result yet." : reasonText(*store.assignment(tensor));
}

HeatMapFeed::HeatMapFeed(Document& document, HeatMapPlot& plot) : document_(document), plot_(plot) {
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
  connect(&plot, &HeatMapPlot::queryChanged, this, &HeatMapFeed::refreshSoon);
  connect(&mapping_, &RequestTracker::failed, &plot, &HeatMapPlot::setMessage);
  showTensor();
}

void HeatMapFeed::showTensor() {
  const auto tensor = document_.selection().tensor();
  mapping_.drop();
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
  Query query{.quantity = plot_.quantity(), .area = plot_.area(), .mostCells = plot_.mostCells()};
  if (why.isEmpty()) {
    query.result = store.result(tensor);
    const OptionalScheme& scheme = query.result->assignment.scheme;
    // All that a kept tensor has is better than a message.
    if (!scheme) query.quantity = Quantity::Weights;
    if (scheme) query.pinned = pinnedResult(store, &document_.pinned(), tensor);
    if (!hasQuantity(store.info(tensor), *query.result, query.quantity)) {
      why = scheme ? "This scheme stores no scales." : reasonText(query.result->assignment);
    }
  }
  if (!why.isEmpty() || !plot_.isVisible()) {
    if (mapping_.isBusy() || !why.isEmpty()) asked_.reset();
    mapping_.drop();
    if (!why.isEmpty()) plot_.setMessage(why);
    return;
  }
  if (query != asked_) start(query);
  if (!mapping_.isBusy()) plot_.setStale(store.isStale(tensor));
}

void HeatMapFeed::start(const Query& query) {
  if (asked_ && (asked_->result != query.result || asked_->quantity != query.quantity)) {
    plot_.setStale(true);
  }
  if (!plot_.picture()) {
    plot_.setMessage(query.result->sampled
                         ? "Searching the trellis of every tile, which is slow without a GPU…"
                         : "Reading the tensor…");
  }
  asked_ = query;
  mapping_.start(
      Queue::Views,
      [query, model = document_.results().model()](Quantizer& quantizer, Task& task) {
        const auto mapOf = [&](const TensorResult& result, Quantity quantity) {
          return heatMapOf(quantizer, model, result, quantity, query.area, query.mostCells, task);
        };
        HeatMap map = mapOf(*query.result, query.quantity);
        return HeatPicture(
            std::move(map),
            query.pinned ? std::optional(mapOf(*query.pinned, Quantity::Error)) : std::nullopt);
      },
      [this, tensor = query.result->tensor](HeatPicture picture) {
        plot_.setPicture(std::move(picture));
        plot_.setStale(document_.results().isStale(tensor));
      });
}

}  // namespace quantscope
