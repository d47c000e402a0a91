#include "engine/analysis/analysis.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "engine/analysis/assignment.h"
#include "engine/analysis/assignment_policy.h"
#include "engine/analysis/rounded_error.h"
#include "engine/analysis/trellis_preview.h"
#include "engine/analysis/warnings.h"
#include "engine/calibration/importance.h"
#include "engine/model/load_weights.h"
#include "engine/text.h"
#include "kernels/families/trellis/trellis.h"
#include "kernels/fit.h"
#include "kernels/schemes/traits.h"

namespace quantscope {
namespace {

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

Analysis::Analysis(const PreparedModel& model, std::vector<Request> requests,
                   std::span<TensorFacts> facts, ResultCache& cache, PackedStore* packed,
                   Accuracy accuracy, Task& task)
    : model_(model),
      facts_(facts),
      cache_(cache),
      packed_(packed),
      accuracy_(accuracy),
      task_(task) {
  items_.reserve(requests.size());
  for (Request& request : requests) {
    Item& item = items_.emplace_back(Item{request.tensor, std::move(request.assignment)});
    settleWithoutDevice(item);
    if (item.result) continue;
    if (const OptionalScheme& scheme = item.assignment.scheme) {
      item.cost = samples(*scheme) ? kPreviewCost : costPerWeight(*scheme);
    }
    const int passes = (needsProfile(item) ? 1 : 0) + (item.assignment.scheme ? 1 : 0);
    item.bytesAhead = passes * infoOf(item).readableBytes();
    task_.expect(item.bytesAhead);
  }
}

std::vector<ResultPointer> Analysis::run(DeviceContext& device, const Quantizer::ResultSink& sink,
                                         const Quantizer::FocusSource& focus, const Pause& pause) {
  device_ = &device;
  if (packed_) packed_->tidy();
  std::optional<WeightStore::Scope> scope(std::in_place, device.store, model_);
  mayPause_ = [&] {
    pause(scope);
    if (!scope) scope.emplace(device.store, model_);
  };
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
    mayPause_();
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
  return {model_.id(), model_.calibrationId(), item.tensor, *item.assignment.scheme};
}

/// The same scheme may have been reached in another way, such as by falling back.
ResultPointer Analysis::remembered(const Item& item) {
  ResultPointer known = cache_.find(keyOf(item));
  if (!known || (known->sampled && accuracy_ == Accuracy::Exact)) return nullptr;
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
    results.push_back(item->result);
    bytes += std::exchange(item->bytesAhead, 0);
  }
  if (sink && !results.empty()) sink(results);
  task_.advance(bytes);
}

void Analysis::process(const Group& group, std::span<const WeightRange> next) {
  Group unknown;
  bool readTwice = false;
  for (Item* item : group) {
    const bool needsKey = stores(*item) && !facts_[item->tensor].key;
    if (item->result || (!needsProfile(*item) && !needsKey)) continue;
    unknown.push_back(item);
    const WeightRange whole{item->tensor, {0, infoOf(*item).elements()}};
    readTwice |= item->assignment.scheme && !device_->store.hasSlot(item->tensor) &&
                 device_->store.bytesToRead(whole) > device_->limits.stagingBytes;
  }
  profile(unknown, readTwice ? std::span<const WeightRange>() : next);
  for (Item* item : group) {
    // Not only the unknown: a tensor may have been profiled with those that it is fused with.
    if (!item->result) settleWithoutDevice(*item);
    if (!item->result && infoOf(*item).fusedSet) settleWithFused(*item);
  }

  Group open = group;
  std::erase_if(open, [](const Item* item) { return item->result != nullptr; });
  measure(open, next);
}

void Analysis::profile(const Group& group, std::span<const WeightRange> next) {
  std::vector<WeightRange> slices;
  std::vector<std::size_t> owners;
  for (std::size_t i = 0; i < group.size(); ++i) {
    const std::int64_t count = infoOf(*group[i]).elements();
    const std::int64_t step = device_->store.weightsPerRead(infoOf(*group[i]));
    for (std::int64_t first = 0; first < count; first += step) {
      slices.push_back({group[i]->tensor, {first, std::min(count, first + step)}});
      owners.push_back(i);
    }
  }

  std::vector<Profile> profiles(group.size());
  std::vector<ContentKey> keys(group.size());
  inBatches(Pass::Profile, slices, next, [&](std::size_t slice, std::span<const Weights> weights) {
    for (std::size_t i = 0; i < weights.size(); ++i) {
      const std::size_t owner = owners[slice + i];
      if (!stores(*group[owner])) continue;
      Weights onHost = weights[i];
      std::vector<std::byte> copy;
      if (device_->backend->hasOwnMemory()) {
        copy.resize(onHost.count * bytesOf(onHost.type));
        device_->backend->copy(copy.data(), std::exchange(onHost.data, copy.data()),
                               std::ssize(copy));
      }
      keys[owner] = device_->threads.execute([&] { return keyOfWeights(keys[owner], onHost); });
    }
    for (Profile& part : device_->backend->profile(weights)) {
      accumulate(profiles[owners[slice++]], std::move(part));
    }
  });
  for (std::size_t i = 0; i < group.size(); ++i) {
    const std::size_t tensor = group[i]->tensor;
    if (stores(*group[i])) facts_[tensor].key = keys[i];
    if (facts_[tensor].profile) continue;
    facts_[tensor].outsideFloatRange = liesOutsideFloatRange(model_, tensor, profiles[i], task_);
    facts_[tensor].profile = std::make_shared<const Profile>(std::move(profiles[i]));
  }
}

bool Analysis::samples(const Scheme& scheme) const {
  return accuracy_ == Accuracy::Preview && isTrellis(scheme);
}

/// A GPU's own kernels search again sooner than a disk reads.
bool Analysis::stores(const Item& item) const {
  const OptionalScheme& scheme = item.assignment.scheme;
  const Device& device = *device_->backend;
  return packed_ && scheme && searches(*scheme) && !samples(*scheme) &&
         !(device.hasOwnMemory() && device.supports(*scheme));
}

/// Gives a fitted item its sums and its room in the store. False if the store has its result.
bool Analysis::begin(const Item& item, const Layout& layout, Measurement& measurement) {
  constexpr std::int64_t kSpareBytes = std::int64_t{1} << 30;
  TensorFacts& facts = facts_[item.tensor];
  const Calibration* calibration = model_.calibrationOf(item.tensor);
  if (stores(item)) {
    measurement.key = keyOfResult(facts.key.value(), measurement.result.fit.value(), calibration,
                                  storesDecoded());
    if (const PackedStore::Holder found = packed_->find(measurement.key, measurement.result)) {
      facts.hold(found);
      return false;
    }
    // An export to the same disk must still find room.
    if (modelBytes_ == 0) modelBytes_ = model_.originalBytes();
    measurement.stored = packed_->reserve(layout, modelBytes_ + kSpareBytes);
  }
  if (calibration) {
    const std::uint64_t id = model_.calibrationId();
    if (std::exchange(facts.signalsCalibration, id) != id) facts.outputSignals.clear();
    measurement.sums.emplace(*calibration, facts.outputSignals).roundsDecoded = storesDecoded();
    if (givesLogits(model_, model_.calibrations, item.tensor)) {
      measurement.sums->head.emplace(*calibration);
    }
  }
  return true;
}

void Analysis::measure(const Group& group, std::span<const WeightRange> next) {
  std::vector<Measurement> measurements(group.size());
  std::vector<WeightRange> slices;
  std::vector<QuantizeJob> jobs;
  std::vector<Measurement*> owners;
  std::optional<Layout> layout;  // Neighbours often share it, and building one allocates.

  for (std::size_t i = 0; i < group.size(); ++i) {
    const Item& item = *group[i];
    TensorResult& result = measurements[i].result;
    result.sampled = samples(*item.assignment.scheme);
    result.packed = isTrellis(*item.assignment.scheme) ? tilesOnDemand() : recomputedBytes();
    const Fit& fitted = result.fit.emplace(fit(item));
    if (!layout || layout->scheme() != fitted.scheme || layout->matrix() != fitted.matrix) {
      layout.emplace(fitted.scheme, fitted.matrix);
    }
    const bool isNew = begin(item, *layout, measurements[i]);
    result.assignment = {layout->scheme(), layout->matrix(), layout->totalBytes(),
                         item.assignment.reason, item.assignment.fallbackFrom};
    if (layout->scheme() != *item.assignment.scheme) {
      result.assignment.reason = "chosen for this tensor by " + toString(item.assignment.scheme);
    } else {
      result.assignment.bytes = item.assignment.bytes;  // A target may pack it otherwise.
    }
    if (!isNew) continue;
    for (const Chunk& chunk : chunksOf(item, *layout)) {
      slices.push_back({item.tensor, chunk.weights()});
      jobs.push_back({&fitted, chunk});
      owners.push_back(&measurements[i]);
    }
  }

  inBatches(Pass::Measure, slices, next, [&](std::size_t job, std::span<const Weights> weights) {
    const std::span batch = std::span(jobs).subspan(job, weights.size());
    std::vector<CalibratedSums*> calibrated(batch.size());
    for (std::size_t i = 0; i < batch.size(); ++i) {
      Measurement& owner = *owners[job + i];
      batch[i].weights = weights[i];
      if (owner.sums) calibrated[i] = &*owner.sums;
      if (owner.stored) packed_->stage(owner.stored, batch[i]);
    }
    for (Statistics& part : analyze(batch, calibrated)) {
      accumulate(owners[job++]->result.statistics, std::move(part));
    }
    if (packed_) packed_->writeStaged();
  });
  for (std::size_t i = 0; i < group.size(); ++i) {
    auto& [result, sums, key, stored] = measurements[i];
    TensorFacts& facts = facts_[group[i]->tensor];
    if (sums) {
      sums->writeTo(result);
      facts.outputSignals = std::move(sums->outputSignals);
      facts.signalsCalibration = model_.calibrationId();
    }
    if (stored) {
      facts.hold(stored);
      packed_->publish(key, stored, result);
    }
  }
  inParallel(device_->threads, group.size(),
             [&](std::size_t i) { complete(*group[i], std::move(measurements[i].result)); });
  for (const Item* item : group) cache_.insert(keyOf(*item), item->result);
}

/// Uses the jobs up. Those with calibrated sums get their importance.
std::vector<Statistics> Analysis::analyze(std::span<QuantizeJob> jobs,
                                          std::span<CalibratedSums* const> calibrated) {
  const auto isSampled = [&](const QuantizeJob& job) { return samples(job.fit->scheme); };
  if (const auto other = std::ranges::find(jobs, !isSampled(jobs.front()), isSampled);
      other != jobs.end()) {
    const auto alike = static_cast<std::size_t>(other - jobs.begin());
    std::vector<Statistics> parts = analyze(jobs.first(alike), calibrated.first(alike));
    std::ranges::move(analyze(jobs.subspan(alike), calibrated.subspan(alike)),
                      std::back_inserter(parts));
    return parts;
  }
  if (isSampled(jobs.front())) {
    return device_->threads.execute(
        [&] { return estimateTrellises(*device_, jobs, calibrated, task_); });
  }

  std::deque<Fit> fits;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    if (!calibrated[i]) continue;
    jobs[i].fit =
        &fits.emplace_back(withImportance(*jobs[i].fit, calibrated[i]->calibration, jobs[i].chunk));
  }
  std::optional<ErrorMeter>& meter = device_->meter;
  if (!fits.empty() && !meter) meter.emplace(*device_->backend, device_->limits);
  std::vector<Statistics> parts =
      fits.empty()
          ? device_->backend->analyze(jobs)
          : device_->threads.execute([&] { return meter->analyze(jobs, calibrated, task_); });
  if (storesDecoded()) measureAsRounded(*device_->backend, jobs, parts, task_);
  return parts;
}

bool Analysis::storesDecoded() const { return model_.policy && model_.policy->storesDecoded(); }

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
        mayPause_();
        const WeightRange slice{item.tensor, chunk.weights()};
        return device_->store.fetch({&slice, 1}).front();
      },
      importanceForFitting(model_.calibrationOf(item.tensor), scheme));
  fitted.importance.reset();  // Each chunk gets its own.
  const auto& target = model_.policy;
  if (target && searches(scheme) && !model_.calibrationOf(item.tensor)) {
    fitted.importance = normalizedImportance(target->presumedImportance(model_, item.tensor));
  }
  return fitted;
}

}  // namespace quantscope
