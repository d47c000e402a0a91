#include "engine/analysis/analysis.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "engine/analysis/assignment.h"
#include "engine/analysis/assignment_policy.h"
#include "engine/analysis/rounded_error.h"
#include "engine/analysis/warnings.h"
#include "engine/calibration/steering.h"
#include "engine/model/load_weights.h"
#include "engine/text.h"
#include "kernels/fit.h"
#include "kernels/schemes/traits.h"

namespace quantscope {
namespace {

/// Adds up slices for as long as they fit one read and one call to the back end.
class BatchMeter {
 public:
  explicit BatchMeter(const Device& device) : device_(device) {}

  /// The first slice always fits.
  bool admit(const Slice& slice, std::int64_t cost) {
    const bool first = weights_ == 0;
    weights_ += slice.weights.size() * cost;
    bytes_ += device_.store.bytesToRead(slice);
    return first || (weights_ <= device_.budgets.batchWeights &&
                     bytes_ <= device_.budgets.stagingBytes && ++jobs_ < kMostJobs);
  }

 private:
  /// A back end needs scratch memory for each job's histograms.
  static constexpr int kMostJobs = 4096;

  const Device& device_;
  std::int64_t weights_ = 0;
  std::int64_t bytes_ = 0;
  int jobs_ = 0;
};

/// A tensor's first chunk is most often its only one, and then nothing needs merging.
template <class Sum>
void accumulate(Sum& sum, Sum part) {
  if (sum.count == 0) {
    sum = std::move(part);
  } else {
    sum.merge(part);
  }
}

/// For the bookkeeping of thousands of small tensors. Fewer stay on the calling thread, as the
/// others may be reading ahead.
void inParallel(tbb::task_arena& threads, std::size_t count,
                const std::function<void(std::size_t)>& work) {
  using Indices = tbb::blocked_range<std::size_t>;
  const auto each = [&](const Indices& part) {
    for (std::size_t i = part.begin(); i < part.end(); ++i) work(i);
  };
  const Indices all(0, count, 1024);
  if (!all.is_divisible()) return each(all);
  threads.execute([&] { tbb::parallel_for(Indices(0, count, 128), each); });
}

}  // namespace

Analysis::Analysis(const Model& model, std::vector<Order> orders, std::span<TensorFacts> facts,
                   ResultCache& cache, Task& task)
    : model_(model), facts_(facts), cache_(cache), task_(task) {
  items_.reserve(orders.size());
  for (Order& order : orders) {
    Item& item =
        items_.emplace_back(Item{order.tensor, std::move(order.assignment), order.measures});
    settleWithoutDevice(item);
    if (item.result) continue;
    if (item.assignment.scheme) item.cost = costPerWeight(*item.assignment.scheme);
    const int passes =
        (needsProfile(item) ? 1 : 0) + (item.assignment.scheme && item.measures ? 1 : 0);
    item.bytesAhead = passes * infoOf(item).readableBytes();
    task_.expect(item.bytesAhead);
  }
}

std::vector<ResultPointer> Analysis::run(Device& device, const Quantizer::ResultSink& sink,
                                         const Quantizer::FocusSource& focus) {
  device_ = &device;
  const WeightStore::Session session(device.store, model_);
  const auto serveFocus = [&] {
    while (Item* item = undeliveredFocus(focus)) {
      if (!item->result) {
        if (item->assignment.scheme) device.store.reserve(item->tensor);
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
    Group next = groupFrom(static_cast<std::size_t>(group.back() - items_.data()) + 1);
    serveFocus();
    const auto isDelivered = [](const Item* item) { return item->delivered; };
    std::erase_if(group, isDelivered);
    process(group, firstSlices(next));
    deliver(group, sink);
    group = std::move(next);
  }

  std::vector<ResultPointer> results;
  results.reserve(items_.size());
  for (const Item& item : items_) results.push_back(item.result);
  return results;
}

ResultCache::Key Analysis::keyOf(const Item& item) const {
  return {model_.id(), item.tensor, *item.assignment.scheme};
}

/// The same scheme may have been reached in another way, such as by falling back.
ResultPointer Analysis::remembered(const Item& item) {
  ResultPointer known = std::exchange(facts_[item.tensor].exported, nullptr);
  if (known && known->assignment.scheme == item.assignment.scheme) {
    cache_.insert(keyOf(item), known);
  } else {
    known = cache_.find(keyOf(item));
  }
  if (!known) return nullptr;
  const Assignment& planned = item.assignment;
  const std::string& reason =
      known->assignment.scheme == planned.scheme ? planned.reason : known->assignment.reason;
  if (known->assignment.fallbackFrom == planned.fallbackFrom && known->assignment.reason == reason)
    return known;
  auto result = std::make_shared<TensorResult>(*known);
  result->assignment.fallbackFrom = planned.fallbackFrom;
  result->assignment.reason = reason;
  return result;
}

bool Analysis::needsProfile(const Item& item) const {
  return isFloating(infoOf(item).type) && !facts_[item.tensor].profile;
}

/// A calibrated tensor is decoded too, and the memory for that limits its batches.
std::int64_t Analysis::costOf(const Item& item) const {
  if (!item.assignment.scheme || !infoOf(item).calibration) return item.cost;
  const Budgets& budgets = device_->budgets;
  return std::max(item.cost, ceilDiv(budgets.batchWeights, ErrorMeter::batchWeights(budgets)));
}

/// Completes an item that is kept or remembered.
void Analysis::settleWithoutDevice(Item& item) {
  const TensorInfo& info = infoOf(item);
  TensorFacts& facts = facts_[item.tensor];
  if (needsProfile(item) && info.elements() == 0) facts.profile = std::make_shared<Profile>();
  if (needsProfile(item)) return;

  TensorResult kept{.assignment = item.assignment};
  if (item.assignment.scheme) {
    if (const std::int64_t count = facts.profile->nonFinite; count > 0) {
      kept.assignment = keptAssignment(info, formatCount(count, "NaN or infinite value"));
    } else if (facts.outsideFloatRange) {
      kept.assignment = keptAssignment(info, "outside the range of float32");
      kept.warnings = {
          "The values lie outside the range of float32, so the tensor is kept as it is."};
    } else {
      item.result = remembered(item);
      return;
    }
  }
  complete(item, std::move(kept));
}

void Analysis::complete(Item& item, TensorResult result) {
  const TensorInfo& info = infoOf(item);
  result.tensor = item.tensor;
  result.profile = facts_[item.tensor].profile;
  if (const std::int64_t weights = info.elements(); weights > 0) {
    result.bitsPerWeight =
        8 * static_cast<double>(result.assignment.bytes) / static_cast<double>(weights);
  }
  if (result.assignment.scheme) result.statistics.weightSquares = result.profile->sumSquares;
  for (std::string& warning : warningsAbout(info, result)) {
    result.warnings.push_back(std::move(warning));
  }
  item.result = std::make_shared<const TensorResult>(std::move(result));
}

Analysis::Item* Analysis::itemOf(std::size_t tensor) {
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
    results.push_back(item->result);
    bytes += std::exchange(item->bytesAhead, 0);
  }
  if (sink && !results.empty()) sink(results);
  task_.advance(bytes);
}

Analysis::Group Analysis::groupFrom(std::size_t first) {
  Group group;
  BatchMeter meter(*device_);
  for (Item& item : std::span(items_).subspan(first)) {
    if (item.delivered) continue;
    if (!meter.admit({item.tensor, {0, infoOf(item).elements()}}, costOf(item))) break;
    if (item.assignment.scheme) device_->store.reserve(item.tensor);
    group.push_back(&item);
  }
  return group;
}

std::vector<Slice> Analysis::firstSlices(const Group& group) const {
  std::vector<Slice> slices;
  for (const Item* item : group) {
    if (item->delivered) continue;
    const std::int64_t whole = infoOf(*item).elements();
    const std::int64_t part = std::min(whole, device_->store.weightsPerRead(item->tensor));
    slices.push_back({item->tensor, {0, group.size() > 1 ? whole : part}});
  }
  return slices;
}

void Analysis::process(const Group& group, std::span<const Slice> next) {
  Group unknown;
  bool readTwice = false;
  for (Item* item : group) {
    if (item->result || !needsProfile(*item)) continue;
    unknown.push_back(item);
    const Slice whole{item->tensor, {0, infoOf(*item).elements()}};
    readTwice |= item->assignment.scheme && item->measures &&
                 !device_->store.hasHome(item->tensor) &&
                 device_->store.bytesToRead(whole) > device_->budgets.stagingBytes;
  }
  profile(unknown, readTwice ? std::span<const Slice>() : next);
  for (Item* item : group) {
    // Not only the unknown: a tensor may have been profiled with those that it is fused with.
    if (!item->result) settleWithoutDevice(*item);
    if (!item->result && infoOf(*item).fusedSet) settleWithFused(*item);
  }

  Group open = group;
  std::erase_if(open, [](const Item* item) { return item->result != nullptr; });
  measure(open, next);
}

void Analysis::profile(const Group& group, std::span<const Slice> next) {
  std::vector<Slice> slices;
  std::vector<std::size_t> owners;
  for (std::size_t i = 0; i < group.size(); ++i) {
    const std::int64_t count = infoOf(*group[i]).elements();
    const std::int64_t step = device_->store.weightsPerRead(group[i]->tensor);
    for (std::int64_t first = 0; first < count; first += step) {
      slices.push_back({group[i]->tensor, {first, std::min(count, first + step)}});
      owners.push_back(i);
    }
  }

  std::vector<Profile> profiles(group.size());
  inBatches(Pass::Profile, slices, next, [&](std::size_t slice, std::span<const Weights> weights) {
    for (Profile& part : device_->backend->profile(weights)) {
      accumulate(profiles[owners[slice++]], std::move(part));
    }
  });
  for (std::size_t i = 0; i < group.size(); ++i) {
    const std::size_t tensor = group[i]->tensor;
    facts_[tensor].outsideFloatRange = liesOutsideFloatRange(model_, tensor, profiles[i], task_);
    facts_[tensor].profile = std::make_shared<const Profile>(std::move(profiles[i]));
  }
}

void Analysis::measure(const Group& group, std::span<const Slice> next) {
  std::vector<TensorResult> results(group.size());
  std::vector<std::optional<ErrorSheet>> sheets(group.size());
  std::vector<Slice> slices;
  std::vector<QuantizeJob> jobs;
  std::vector<std::size_t> owners;
  std::optional<Layout> layout;  // Neighbours often share it, and building one allocates.

  for (std::size_t i = 0; i < group.size(); ++i) {
    const Item& item = *group[i];
    const Fit& fitted = results[i].fit.emplace(fit(item));
    if (!layout || layout->scheme() != fitted.scheme || layout->matrix() != fitted.matrix) {
      layout.emplace(fitted.scheme, fitted.matrix);
    }
    results[i].assignment = {fitted.scheme, fitted.matrix, layout->totalBytes(),
                             item.assignment.reason, item.assignment.fallbackFrom};
    if (fitted.scheme != *item.assignment.scheme) {
      results[i].assignment.reason =
          "chosen for this tensor by " + toString(item.assignment.scheme);
    }

    if (!item.measures) continue;
    if (const auto& calibration = infoOf(item).calibration) {
      sheets[i].emplace(*calibration, facts_[item.tensor].outputSignals).roundsDecoded =
          storesDecoded();
    }
    for (const Chunk& chunk : chunksOf(item, *layout)) {
      slices.push_back({item.tensor, chunk.weights()});
      jobs.push_back({&fitted, chunk});
      owners.push_back(i);
    }
  }

  inBatches(Pass::Measure, slices, next, [&](std::size_t job, std::span<const Weights> weights) {
    const std::span batch = std::span(jobs).subspan(job, weights.size());
    std::vector<ErrorSheet*> batchSheets(batch.size());
    for (std::size_t i = 0; i < batch.size(); ++i) {
      batch[i].weights = weights[i];
      if (std::optional<ErrorSheet>& sheet = sheets[owners[job + i]]) batchSheets[i] = &*sheet;
    }
    for (Statistics& part : analyze(batch, batchSheets)) {
      accumulate(results[owners[job++]].statistics, std::move(part));
    }
  });
  inParallel(device_->threads, group.size(), [&](std::size_t i) {
    Item& item = *group[i];
    if (sheets[i]) {
      sheets[i]->writeTo(results[i]);
      facts_[item.tensor].outputSignals = std::move(sheets[i]->outputSignals);
    }
    complete(item, std::move(results[i]));
  });
  for (const Item* item : group) {
    if (item->measures) cache_.insert(keyOf(*item), item->result);
  }
}

std::vector<Chunk> Analysis::chunksOf(const Item& item, const Layout& layout) const {
  const WeightStore& store = device_->store;
  const Slice whole{item.tensor, {0, layout.matrix().size()}};
  const std::int64_t atHand =
      store.isResident(whole) ? device_->budgets.jobWeights : store.weightsPerRead(item.tensor);
  const std::int64_t size = std::min(atHand, ceilDiv(device_->budgets.batchWeights, costOf(item)));
  const Calibration* calibration = infoOf(item).calibration.get();
  return calibration && calibration->activations
             ? chunksByOutput(layout, *calibration, size)
             : chunksByExpert(layout, calibration, whole.weights, size);
}

/// Uses the jobs up. Those of calibrated tensors have a sheet, and are steered by their importance.
std::vector<Statistics> Analysis::analyze(std::span<QuantizeJob> jobs,
                                          std::span<ErrorSheet* const> sheets) {
  std::deque<Fit> fits;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    if (!sheets[i]) continue;
    jobs[i].fit = &fits.emplace_back(steered(*jobs[i].fit, sheets[i]->calibration, jobs[i].chunk));
  }
  std::vector<Statistics> parts = fits.empty() ? device_->backend->analyze(jobs)
                                               : device_->analyzeCalibrated(jobs, sheets, task_);
  if (storesDecoded()) measureAsRounded(*device_->backend, jobs, parts, task_);
  return parts;
}

bool Analysis::storesDecoded() const {
  const auto& target = model_.catalogue().policy;
  return target && target->storesDecoded();
}

/// Profiles all that a runtime fuses with the item, and keeps it if values rule out any of them.
void Analysis::settleWithFused(Item& item) {
  for (const std::size_t tensor : model_.catalogue().fusedSets[*infoOf(item).fusedSet]) {
    if (Item other{tensor}; needsProfile(other)) profile({&other}, {});
    const TensorFacts& facts = facts_[tensor];
    if (!facts.profile || (facts.profile->nonFinite == 0 && !facts.outsideFloatRange)) continue;
    const Assignment& planned = item.assignment;
    return complete(
        item, {.assignment = asFallback(
                   keptAssignment(infoOf(item), {}), planned.fallbackFrom.value_or(*planned.scheme),
                   "the runtime fuses it with " + model_.tensors()[tensor].name +
                       ", which is kept for its values")});
  }
}

/// A runtime that fuses tensors keeps one tensor scale for them, which must cover them all.
Profile Analysis::profileWithFused(const Item& item) {
  Profile joint = *facts_[item.tensor].profile;
  for (const std::size_t tensor : model_.catalogue().fusedSets[*infoOf(item).fusedSet]) {
    if (const auto& theirs = facts_[tensor].profile) {
      joint.minimum = std::min(joint.minimum, theirs->minimum);
      joint.maximum = std::max(joint.maximum, theirs->maximum);
    }
  }
  return joint;
}

Fit Analysis::fit(const Item& item) {
  const Scheme& scheme = *item.assignment.scheme;
  std::optional<Profile> joint;
  if (infoOf(item).fusedSet && hasTensorScale(scheme)) joint = profileWithFused(item);
  Fit fitted = fitTensor(
      *device_->backend, scheme, item.assignment.matrix,
      joint ? *joint : *facts_[item.tensor].profile,
      [&](const Chunk& chunk) {
        task_.advance(0);
        const Slice slice{item.tensor, chunk.weights()};
        return device_->store.fetch({&slice, 1}).front();
      },
      importanceForFitting(infoOf(item).calibration.get(), scheme));
  fitted.importance.reset();  // Each chunk gets its own.
  const auto& target = model_.catalogue().policy;
  if (target && searches(scheme) && !infoOf(item).calibration) {
    fitted.importance = normalizedImportance(target->presumedImportance(model_, item.tensor));
  }
  return fitted;
}

/// The last batch's progress is left to `deliver`, so that a stop never discards finished work.
void Analysis::inBatches(Pass pass, std::span<const Slice> slices, std::span<const Slice> next,
                         const BatchHandler& handle) {
  const auto costIn = [&](const Slice& slice) {
    return pass == Pass::Measure ? costOf(*itemOf(slice.tensor)) : 1;
  };
  const auto batchFrom = [&](std::size_t first) {
    BatchMeter meter(*device_);
    std::size_t end = first;
    while (end < slices.size() && meter.admit(slices[end], costIn(slices[end]))) ++end;
    return slices.subspan(first, end - first);
  };

  std::size_t first = 0;
  for (std::span<const Slice> batch = batchFrom(0); !batch.empty();) {
    const std::span<const Slice> following = batchFrom(first + batch.size());
    handle(first, device_->store.fetch(batch, following.empty() ? next : following));
    if (following.empty()) break;

    std::int64_t done = 0;
    for (const Slice& slice : batch) {
      Item* item = itemOf(slice.tensor);
      if (!item) continue;
      const std::int64_t bytes =
          std::min(item->bytesAhead, slice.weights.size() * bytesOf(infoOf(*item).type));
      item->bytesAhead -= bytes;
      done += bytes;
    }
    task_.advance(done);
    first += batch.size();
    batch = following;
  }
}

}  // namespace quantscope
