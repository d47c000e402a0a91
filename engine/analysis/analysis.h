#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "engine/analysis/device_context.h"
#include "engine/analysis/packed_store.h"
#include "engine/analysis/quantizer.h"
#include "engine/analysis/result_cache.h"

namespace quantscope {

/// What has been found out about a tensor's values, whatever the scheme.
struct TensorFacts {
  std::shared_ptr<const Profile> profile;
  bool outsideFloatRange = false;
  std::vector<double> outputSignals;     ///< As in CalibratedSums, once they are measured.
  std::uint64_t signalsCalibration = 0;  ///< The PreparedModel::calibrationId of those.
  std::optional<ContentKey> key;         ///< Of its weights, once its bytes were to be stored.
  /// Its latest searched bytes: enough for the current setting, a pinned one and a step back.
  std::array<PackedStore::Holder, 3> stored;
  ResultCache::Index results;

  void hold(PackedStore::Holder latest) {
    std::shift_right(stored.begin(), stored.end(), 1);
    stored.front() = std::move(latest);
  }
};

/// Takes some tensors of a model through profile, fit and measurement, a group at a time. A group
/// is as many tensors as one call to the back end serves, or one tensor that needs several calls.
class Analysis {
 public:
  /// What lasts from one analysis of a model to the next.
  struct Memory {
    std::span<TensorFacts> facts;  ///< For each tensor of the model.
    ResultCache& cache;
    PackedStore* packed = nullptr;  ///< Takes the bytes that a CPU's searches find, unless null.
  };

  /// `tensors` ascend, and have the `assignments`, which must outlive this.
  Analysis(const PreparedModel& model, std::span<const std::size_t> tensors,
           std::span<const Assignment> assignments, Memory memory, Accuracy accuracy,
           tbb::task_arena& threads, Task& task);

  /// Called between batches. It may end the scope, and let another analysis use the device.
  using Pause = std::function<void(std::optional<WeightStore::Scope>&)>;

  /// After a DeviceError it may be called again, and does what is left.
  void run(DeviceContext& device, const Quantizer::ResultSink& sink,
           const Quantizer::FocusSource& focus, const Pause& pause);

  /// One for each tensor. Before `run`, those that need the device are null.
  std::vector<ResultPointer> results() const;

 private:
  /// It holds all that the calling thread needs of a tensor, which spares that thread the
  /// catalogue.
  struct Item {
    std::size_t tensor = 0;
    const Assignment* assignment = nullptr;
    ResultPointer result;
    std::int64_t weights = 0;
    std::int64_t cost = 1;        ///< Of measuring one weight.
    std::int64_t bytesAhead = 0;  ///< Of the progress that the task was told to expect.
    bool isQuantized = false;
    bool isSearched = false;  ///< In full, and not for a preview.
    bool isPlain = false;     ///< Measuring it takes nothing but one call to the back end.
    bool isOpen = false;      ///< It is profiled, and known to be neither kept nor remembered.
    bool delivered = false;

    WeightRange whole() const { return {tensor, {0, weights}}; }
  };
  using Group = std::vector<Item*>;
  using Items = std::span<Item* const>;
  using Slices = std::span<const WeightRange>;

  /// Some items while their chunks are measured.
  struct Measurement {
    struct Extras {
      std::optional<CalibratedSums> sums;
      ContentKey key{};
      PackedStore::Holder stored;  ///< Null unless the bytes go to the store.
    };

    WeightRange sliceOf(std::size_t job) const {
      return {items[owners[job]]->tensor, jobs[job].chunk.weights()};
    }

    Items items;
    std::vector<TensorResult> results;  ///< These two for each item,
    std::vector<Extras> extras;
    std::vector<QuantizeJob> jobs;  ///< and these for each chunk.
    std::vector<std::size_t> owners;
  };
  enum class Pass { Profile, Measure };
  using BatchHandler = std::function<void(std::size_t firstSlice, std::span<const Weights>)>;

  // analysis.cpp
  const TensorInfo& infoOf(const Item& item) const { return model_.tensors()[item.tensor]; }
  Item itemFor(std::size_t tensor, const Assignment& assignment);
  Item* itemOf(std::size_t tensor);
  ResultCache::Key keyOf(const Item& item) const;
  ResultPointer remembered(const Item& item);
  void settleWithoutDevice(Item& item);
  void keep(Item& item, TensorResult result);
  void complete(const Item& item, TensorResult& result) const;
  Item* undeliveredFocus(const Quantizer::FocusSource& focus);
  void deliver(const Group& group, const Quantizer::ResultSink& sink);
  void process(const Group& group, Slices next);

  // profiling.cpp
  bool needsProfile(const Item& item) const;
  void profile(const Group& group, Slices next);
  void settleWithFused(Item& item);
  Profile profileWithFused(const Item& item);

  // measuring.cpp
  bool samples(const Scheme& scheme) const;
  bool stores(const Item& item) const;
  bool storesDecoded() const;
  bool isPlain(const Item& item) const;
  void measure(const Group& group, Slices next);
  void measureInParts(const Group& group, Slices next);
  Measurement begin(Items items);
  Fit fit(const Item& item);
  bool prepareExtras(const Item& item, const Layout& layout, TensorResult& result,
                     Measurement::Extras& extras);
  void measureJobs(Measurement& measurement, std::size_t first, std::span<const Weights> weights);
  std::vector<Statistics> analyze(std::span<QuantizeJob> jobs,
                                  std::span<CalibratedSums* const> calibrated);
  void finish(Measurement measurement);

  // batching.cpp
  std::int64_t costOf(const Item& item) const;
  Group groupFrom(std::size_t first);
  std::vector<WeightRange> firstSlices(const Group& group) const;
  std::vector<Chunk> chunksOf(const Item& item, const Layout& layout) const;
  void inBatches(Pass pass, Slices slices, Slices next, const BatchHandler& handle);

  const PreparedModel& model_;
  std::span<TensorFacts> facts_;
  ResultCache& cache_;
  PackedStore* packed_;
  Accuracy accuracy_;
  Task& task_;
  std::vector<Item> items_;
  DeviceContext* device_ = nullptr;
  std::function<void()> mayPause_;  ///< Valid during `run`.
  std::int64_t modelBytes_ = 0;
};

/// A tensor's first chunk is most often its only one, and then nothing needs merging.
template <class Sum>
void addChunk(Sum& sum, Sum chunk) {
  if (sum.count == 0) {
    sum = std::move(chunk);
  } else {
    sum.merge(chunk);
  }
}

}  // namespace quantscope
