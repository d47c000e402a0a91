// How an Analysis fits profiled tensors and measures their errors.

#include <algorithm>
#include <deque>
#include <utility>

#include "engine/analysis/analysis.h"
#include "engine/analysis/assignment_policy.h"
#include "engine/analysis/in_parallel.h"
#include "engine/analysis/rounded_error.h"
#include "engine/analysis/trellis_preview.h"
#include "engine/calibration/importance.h"
#include "kernels/families/trellis/trellis.h"
#include "kernels/fit.h"
#include "kernels/schemes/traits.h"

namespace quantscope {
namespace {

/// False where fitTensor needs only the profile.
bool fitReadsWeights(const Scheme& scheme) {
  return scheme.has(Flag::Nested) || scheme.has(Flag::Fit) || isTrellis(scheme) ||
         !scheme.type->candidates.empty() || searches(scheme) != searchesBlocks(scheme);
}

/// What was planned, as its fit has settled it.
Assignment fittedAssignment(Assignment planned, const Layout& layout) {
  planned.matrix = layout.matrix();
  if (layout.scheme() == planned.scheme) return planned;  // Its bytes are those of the target.
  planned.reason = "chosen for this tensor by " + toString(planned.scheme);
  planned.scheme = layout.scheme();
  planned.bytes = layout.totalBytes();
  return planned;
}

}  // namespace

bool Analysis::samples(const Scheme& scheme) const {
  return accuracy_ == Accuracy::Preview && isTrellis(scheme);
}

/// A GPU's own kernels search again sooner than a disk reads.
bool Analysis::stores(const Item& item) const {
  const Device& device = *device_->backend;
  return packed_ && item.isSearched &&
         !(device.hasOwnMemory() && device.supports(*item.assignment->scheme));
}

bool Analysis::storesDecoded() const { return model_.policy && model_.policy->storesDecoded(); }

bool Analysis::isPlain(const Item& item) const {
  return !fitReadsWeights(*item.assignment->scheme) && !model_.calibrationOf(item.tensor) &&
         !storesDecoded();
}

void Analysis::measure(const Group& group, Slices next) {
  const auto needsNoHelp = [&](const Item* item) { return item->isPlain && !stores(*item); };
  // The work in a pause may have pushed out what was resident when the group was formed.
  std::int64_t unread = 0;
  for (const Item* item : group) unread += device_->store.bytesToRead(item->whole());
  if (group.size() >= 2 * kTensorsInPart && unread <= device_->limits.stagingBytes &&
      std::ranges::all_of(group, needsNoHelp)) {
    return measureInParts(group, next);
  }
  Measurement measurement = begin(group);
  std::vector<WeightRange> slices;
  slices.reserve(measurement.jobs.size());
  for (std::size_t i = 0; i < measurement.jobs.size(); ++i)
    slices.push_back(measurement.sliceOf(i));
  inBatches(Pass::Measure, slices, next, [&](std::size_t first, std::span<const Weights> weights) {
    measureJobs(measurement, first, weights);
    if (packed_) packed_->writeStaged();
  });
  finish(std::move(measurement));
}

/// Small tensors cost the host more than a GPU. So each thread takes a part from its fits to its
/// results, and the device works for the others meanwhile.
void Analysis::measureInParts(const Group& group, Slices next) {
  WeightStore& store = device_->store;
  const auto isResident = [&](const Item* item) { return store.isResident(item->whole()); };
  if (!std::ranges::all_of(group, isResident)) store.fetch(firstSlices(group), next);
  inParts(device_->threads, group.size(), [&](std::size_t first, std::size_t count) {
    Measurement measurement = begin(Items(group).subspan(first, count));
    std::vector<Weights> weights;
    weights.reserve(measurement.jobs.size());
    for (std::size_t i = 0; i < measurement.jobs.size(); ++i) {
      weights.push_back(store.locate(measurement.sliceOf(i)));
    }
    measureJobs(measurement, 0, weights);
    finish(std::move(measurement));
  });
}

/// Fits the items, and cuts them into jobs that lack only their weights.
Analysis::Measurement Analysis::begin(Items items) {
  Measurement measurement{items};
  measurement.results.resize(items.size());
  measurement.extras.resize(items.size());
  std::optional<Layout> layout;  // Neighbours often share it, and building one allocates.
  for (std::size_t i = 0; i < items.size(); ++i) {
    const Item& item = *items[i];
    TensorResult& result = measurement.results[i];
    result.sampled = samples(*item.assignment->scheme);
    result.packed = isTrellis(*item.assignment->scheme) ? tilesOnDemand() : recomputedBytes();
    const Fit& fitted = result.fit.emplace(fit(item));
    if (!layout || layout->scheme() != fitted.scheme || layout->matrix() != fitted.matrix) {
      layout.emplace(fitted.scheme, fitted.matrix);
    }
    const bool isNew = prepareExtras(item, *layout, result, measurement.extras[i]);
    result.assignment = fittedAssignment(*item.assignment, *layout);
    if (!isNew) continue;
    for (const Chunk& chunk : chunksOf(item, *layout)) {
      measurement.jobs.push_back({&fitted, chunk});
      measurement.owners.push_back(i);
    }
  }
  return measurement;
}

Fit Analysis::fit(const Item& item) {
  const Scheme& scheme = *item.assignment->scheme;
  std::optional<Profile> joint;
  if (infoOf(item).fusedSet && hasTensorScale(scheme)) joint = profileWithFused(item);
  Fit fitted = fitTensor(
      *device_->backend, scheme, item.assignment->matrix,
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

/// Gives a fitted item its sums and its room in the store. False if the store has its result.
bool Analysis::prepareExtras(const Item& item, const Layout& layout, TensorResult& result,
                             Measurement::Extras& extras) {
  constexpr std::int64_t kSpareBytes = std::int64_t{1} << 30;
  TensorFacts& facts = facts_[item.tensor];
  const Calibration* calibration = model_.calibrationOf(item.tensor);
  if (stores(item)) {
    extras.key = keyOfResult(facts.key.value(), result.fit.value(), calibration, storesDecoded());
    if (const PackedStore::Holder found = packed_->find(extras.key, result)) {
      facts.hold(found);
      return false;
    }
    // An export to the same disk must still find room.
    if (modelBytes_ == 0) modelBytes_ = model_.originalBytes();
    extras.stored = packed_->reserve(layout, modelBytes_ + kSpareBytes);
  }
  if (calibration) {
    const std::uint64_t id = model_.calibrationId();
    if (std::exchange(facts.signalsCalibration, id) != id) facts.outputSignals.clear();
    extras.sums.emplace(*calibration, facts.outputSignals).roundsDecoded = storesDecoded();
    if (givesLogits(model_, model_.calibrations, item.tensor)) {
      extras.sums->head.emplace(*calibration);
    }
  }
  return true;
}

/// Runs the jobs from `first` on, one for each of `weights`.
void Analysis::measureJobs(Measurement& measurement, std::size_t first,
                           std::span<const Weights> weights) {
  const std::span jobs = std::span(measurement.jobs).subspan(first, weights.size());
  const std::span owners = std::span(measurement.owners).subspan(first, weights.size());
  std::vector<CalibratedSums*> calibrated(jobs.size());
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    Measurement::Extras& extras = measurement.extras[owners[i]];
    jobs[i].weights = weights[i];
    if (extras.sums) calibrated[i] = &*extras.sums;
    if (extras.stored) packed_->stage(extras.stored, jobs[i]);
  }
  std::vector<Statistics> chunks = analyze(jobs, calibrated);
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    addChunk(measurement.results[owners[i]].statistics, std::move(chunks[i]));
  }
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

/// Gives the items their results, and the cache too.
void Analysis::finish(Measurement measurement) {
  const Items items = measurement.items;
  for (std::size_t i = 0; i < items.size(); ++i) {
    auto& [sums, key, stored] = measurement.extras[i];
    TensorResult& result = measurement.results[i];
    TensorFacts& facts = facts_[items[i]->tensor];
    if (sums) {
      sums->writeTo(result);
      facts.outputSignals = std::move(sums->outputSignals);
      facts.signalsCalibration = model_.calibrationId();
    }
    if (stored) {
      facts.hold(stored);
      packed_->publish(key, stored, result);
    }
    complete(*items[i], result);
  }
  const ResultCache::ShelfPointer shelf =
      cache_.insert(model_.id(), std::move(measurement.results));
  for (std::size_t i = 0; i < items.size(); ++i) {
    items[i]->result = facts_[items[i]->tensor].results.add(keyOf(*items[i]), shelf, i);
  }
}

}  // namespace quantscope
