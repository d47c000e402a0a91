#include "engine/analysis/analysis.h"

#include <algorithm>
#include <utility>

#include "engine/analysis/assignment.h"
#include "engine/analysis/in_parallel.h"
#include "engine/analysis/trellis_preview.h"
#include "engine/analysis/warnings.h"
#include "engine/text.h"
#include "kernels/schemes/traits.h"

namespace quantscope {

Analysis::Analysis(const PreparedModel& model, std::span<const std::size_t> tensors,
                   std::span<const Assignment> assignments, Memory memory, Accuracy accuracy,
                   tbb::task_arena& threads, Task& task)
    : model_(model),
      facts_(memory.facts),
      cache_(memory.cache),
      packed_(memory.packed),
      accuracy_(accuracy),
      task_(task),
      items_(tensors.size()) {
  inParallel(threads, items_.size(),
             [&](std::size_t i) { items_[i] = itemFor(tensors[i], assignments[i]); });
  for (const Item& item : items_) task_.expect(item.bytesAhead);
}

Analysis::Item Analysis::itemFor(std::size_t tensor, const Assignment& assignment) {
  Item item{.tensor = tensor,
            .assignment = &assignment,
            .weights = model_.tensors()[tensor].elements(),
            .isQuantized = assignment.scheme.has_value()};
  settleWithoutDevice(item);
  if (item.result) return item;
  if (const OptionalScheme& scheme = assignment.scheme) {
    item.cost = samples(*scheme) ? kPreviewCost : costPerWeight(*scheme);
    item.isSearched = searches(*scheme) && !samples(*scheme);
    item.isPlain = isPlain(item);
  }
  const int passes = (needsProfile(item) ? 1 : 0) + (item.isQuantized ? 1 : 0);
  item.bytesAhead = passes * infoOf(item).readableBytes();
  return item;
}

void Analysis::run(DeviceContext& device, const Quantizer::ResultSink& sink,
                   const Quantizer::FocusSource& focus, const Pause& pause) {
  device_ = &device;
  if (packed_) packed_->tidy();
  std::optional<WeightStore::Scope> scope(std::in_place, device.store, model_);
  mayPause_ = [&] {
    pause(scope);
    if (scope) return;
    scope.emplace(device.store, model_);
    for (Item& item : items_) item.isOpen = false;  // The other work may have found its result.
  };
  const auto serveFocus = [&] {
    while (Item* item = undeliveredFocus(focus)) {
      if (!item->result) {
        if (item->isQuantized) device.store.reserve(item->tensor);
        process({item}, {});
      }
      deliver({item}, sink);
    }
  };

  task_.advance(0);
  serveFocus();
  Group settled;
  for (Item& item : items_) {
    if (item.result && !item.delivered) settled.push_back(&item);
  }
  deliver(settled, sink);

  // The next group is chosen early, so that it is read while the device works on this one.
  for (Group group = groupFrom(0); !group.empty();) {
    mayPause_();
    Group next = groupFrom(static_cast<std::size_t>(group.back() - items_.data()) + 1);
    serveFocus();
    const auto isDelivered = [](const Item* item) { return item->delivered; };
    std::erase_if(group, isDelivered);
    process(group, firstSlices(next));
    deliver(group, sink);
    group = std::move(next);
  }
}

std::vector<ResultPointer> Analysis::results() const {
  std::vector<ResultPointer> results;
  results.reserve(items_.size());
  for (const Item& item : items_) results.push_back(item.result);
  return results;
}

ResultCache::Key Analysis::keyOf(const Item& item) const {
  return {model_.calibrationId(), *item.assignment->scheme};
}

/// The same scheme may have been reached in another way, such as by falling back.
ResultPointer Analysis::remembered(const Item& item) {
  ResultPointer known = facts_[item.tensor].results.find(keyOf(item));
  if (!known || (known->sampled && accuracy_ == Accuracy::Exact)) return nullptr;
  const Assignment& planned = *item.assignment;
  const std::string& reason =
      known->assignment.scheme == planned.scheme ? planned.reason : known->assignment.reason;
  if (known->assignment.fallbackFrom == planned.fallbackFrom && known->assignment.reason == reason)
    return known;
  auto result = std::make_shared<TensorResult>(*known);
  result->assignment.fallbackFrom = planned.fallbackFrom;
  result->assignment.reason = reason;
  return result;
}

/// Completes an item that is kept or remembered.
void Analysis::settleWithoutDevice(Item& item) {
  const TensorInfo& info = infoOf(item);
  TensorFacts& facts = facts_[item.tensor];
  if (needsProfile(item) && item.weights == 0) facts.profile = std::make_shared<Profile>();
  if (needsProfile(item)) return;

  TensorResult kept{.assignment = *item.assignment};
  if (item.isQuantized) {
    if (const std::int64_t count = facts.profile->nonFinite; count > 0) {
      kept.assignment = keptAssignment(info, formatCount(count, "NaN or infinite value"));
    } else if (facts.outsideFloatRange) {
      kept.assignment = keptAssignment(info, "outside the range of float32");
      kept.warnings = {
          "The values lie outside the range of float32, so the tensor is kept as it is."};
    } else {
      item.result = remembered(item);
      item.isOpen = !item.result && !info.fusedSet;
      return;
    }
  }
  keep(item, std::move(kept));
}

void Analysis::keep(Item& item, TensorResult result) {
  complete(item, result);
  item.result = std::make_shared<const TensorResult>(std::move(result));
}

void Analysis::complete(const Item& item, TensorResult& result) const {
  result.tensor = item.tensor;
  result.profile = facts_[item.tensor].profile;
  if (item.weights > 0) {
    result.bitsPerWeight =
        8 * static_cast<double>(result.assignment.bytes) / static_cast<double>(item.weights);
  }
  if (result.assignment.scheme) result.statistics.weightSquares = result.profile->sumSquares;
  for (std::string& warning : warningsAbout(infoOf(item), result)) {
    result.warnings.push_back(std::move(warning));
  }
}

Analysis::Item* Analysis::itemOf(std::size_t tensor) {
  if (items_.size() == facts_.size()) return tensor < items_.size() ? &items_[tensor] : nullptr;
  const auto found = std::partition_point(items_.begin(), items_.end(),
                                          [&](const Item& item) { return item.tensor < tensor; });
  return found != items_.end() && found->tensor == tensor ? &*found : nullptr;
}

Analysis::Item* Analysis::undeliveredFocus(const Quantizer::FocusSource& focus) {
  const std::optional<std::size_t> tensor = focus ? focus() : std::nullopt;
  Item* item = tensor ? itemOf(*tensor) : nullptr;
  return item && !item->delivered ? item : nullptr;
}

void Analysis::deliver(const Group& group, const Quantizer::ResultSink& sink) {
  std::vector<ResultPointer> results;
  std::int64_t bytes = 0;
  for (Item* item : group) {
    item->delivered = true;
    if (sink) results.push_back(item->result);
    bytes += std::exchange(item->bytesAhead, 0);
  }
  if (!results.empty()) sink(results);
  task_.advance(bytes);
}

void Analysis::process(const Group& group, Slices next) {
  Group unknown;
  bool readTwice = false;
  for (Item* item : group) {
    const bool needsKey = stores(*item) && !facts_[item->tensor].key;
    if (item->result || (!needsKey && (item->isOpen || !needsProfile(*item)))) continue;
    unknown.push_back(item);
    readTwice |= item->isQuantized && !device_->store.hasSlot(item->tensor) &&
                 device_->store.bytesToRead(item->whole()) > device_->limits.stagingBytes;
  }
  profile(unknown, readTwice ? Slices() : next);

  Group open;
  for (Item* item : group) {
    // Not only the unknown: a tensor may have been profiled with those that it is fused with.
    if (!item->result && !item->isOpen) {
      settleWithoutDevice(*item);
      if (!item->result && infoOf(*item).fusedSet) settleWithFused(*item);
    }
    if (!item->result) open.push_back(item);
  }
  if (!open.empty()) measure(open, next);
}

}  // namespace quantscope
