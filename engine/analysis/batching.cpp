// How an Analysis cuts its work into groups, chunks and calls to the back end.

#include <algorithm>

#include "engine/analysis/analysis.h"
#include "engine/calibration/importance.h"
#include "kernels/families/trellis/trellis.h"

namespace quantscope {
namespace {

/// Adds up slices for as long as they fit one read and one call to the back end.
class BatchMeter {
 public:
  explicit BatchMeter(const DeviceContext& device) : device_(device) {}

  /// The first slice always fits.
  bool admit(const WeightRange& slice, std::int64_t cost) {
    const bool first = weights_ == 0;
    weights_ += slice.weights.size() * cost;
    bytes_ += device_.store.bytesToRead(slice);
    return first || (weights_ <= device_.limits.batchWeights &&
                     bytes_ <= device_.limits.stagingBytes && ++jobs_ < mostJobs_);
  }

 private:
  const DeviceContext& device_;
  /// Each job has its histograms, however few weights it has.
  std::int64_t mostJobs_ = std::max<std::int64_t>(4096, device_.limits.batchWeights >> 18);
  std::int64_t jobs_ = 0;
  std::int64_t weights_ = 0;
  std::int64_t bytes_ = 0;
};

/// A GPU's own batch would keep the host's threads for seconds, with no progress and no pause.
std::int64_t costOn(const Device& device, const Scheme& scheme, std::int64_t cost) {
  constexpr std::int64_t kHostSlowdown = 32;
  // A trellis is searched on the GPU, though it is encoded on the host.
  const bool isLeftToHost = device.hasOwnMemory() && !device.supports(scheme) && !isTrellis(scheme);
  return isLeftToHost ? cost * kHostSlowdown : cost;
}

}  // namespace

/// A calibrated tensor is decoded too, and the memory for that limits its batches.
std::int64_t Analysis::costOf(const Item& item) const {
  if (!item.isQuantized) return item.cost;
  // The plainest rules have kernels everywhere, and thousands of tensors need not ask.
  const std::int64_t cost =
      item.cost == 1 ? 1 : costOn(*device_->backend, *item.assignment->scheme, item.cost);
  if (!model_.calibrationOf(item.tensor)) return cost;
  const WorkLimits& limits = device_->limits;
  return std::max(cost, ceilDiv(limits.batchWeights, ErrorMeter::batchWeights(limits)));
}

Analysis::Group Analysis::groupFrom(std::size_t first) {
  Group group;
  BatchMeter meter(*device_);
  for (Item& item : std::span(items_).subspan(first)) {
    if (item.delivered) continue;
    if (!meter.admit(item.whole(), costOf(item))) break;
    if (item.isQuantized) device_->store.reserve(item.tensor);
    group.push_back(&item);
  }
  return group;
}

std::vector<WeightRange> Analysis::firstSlices(const Group& group) const {
  std::vector<WeightRange> slices;
  slices.reserve(group.size());
  for (const Item* item : group) {
    if (item->delivered) continue;
    Range& weights = slices.emplace_back(item->whole()).weights;
    if (group.size() > 1) continue;
    weights.end = std::min(weights.end, device_->store.weightsPerRead(infoOf(*item)));
  }
  return slices;
}

std::vector<Chunk> Analysis::chunksOf(const Item& item, const Layout& layout) const {
  const WeightStore& store = device_->store;
  const WeightRange whole = item.whole();
  const std::int64_t atHand =
      store.isResident(whole) ? device_->limits.jobWeights : store.weightsPerRead(infoOf(item));
  const std::int64_t size = std::min(atHand, ceilDiv(device_->limits.batchWeights, costOf(item)));
  const Calibration* calibration = model_.calibrationOf(item.tensor);
  return calibration && calibration->activations
             ? chunksByOutput(layout, *calibration, size)
             : chunksByExpert(layout, calibration, whole.weights, size);
}

/// The last batch's progress is left to `deliver`, so that a stop never discards finished work.
void Analysis::inBatches(Pass pass, Slices slices, Slices next, const BatchHandler& handle) {
  const auto costIn = [&](const WeightRange& slice) {
    return pass == Pass::Measure ? costOf(*itemOf(slice.tensor)) : 1;
  };
  const auto batchFrom = [&](std::size_t first) {
    BatchMeter meter(*device_);
    std::size_t end = first;
    while (end < slices.size() && meter.admit(slices[end], costIn(slices[end]))) ++end;
    return slices.subspan(first, end - first);
  };

  std::size_t first = 0;
  for (Slices batch = batchFrom(0); !batch.empty();) {
    const Slices following = batchFrom(first + batch.size());
    handle(first, device_->store.fetch(batch, following.empty() ? next : following));
    if (following.empty()) break;

    std::int64_t done = 0;
    for (const WeightRange& slice : batch) {
      Item* item = itemOf(slice.tensor);
      if (!item) continue;
      const std::int64_t bytes =
          std::min(item->bytesAhead, slice.weights.size() * bytesOf(infoOf(*item).type));
      item->bytesAhead -= bytes;
      done += bytes;
    }
    task_.advance(done);
    mayPause_();
    first += batch.size();
    batch = batchFrom(first);  // What was resident before a pause may have to be read now.
  }
}

}  // namespace quantscope
