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

  void hold(PackedStore::Holder latest) {
    std::shift_right(stored.begin(), stored.end(), 1);
    stored.front() = std::move(latest);
  }
};

/// Takes some tensors of a model through profile, fit and measurement, a group at a time. A group
/// is as many tensors as one call to the back end serves, or one tensor that needs several calls.
class Analysis {
 public:
  struct Request {
    std::size_t tensor = 0;
    Assignment assignment;
  };

  /// `facts` has an entry for each tensor of the model. `requests` ascend by tensor. `packed` takes
  /// the bytes that a CPU's searches find, unless it is null.
  Analysis(const PreparedModel& model, std::vector<Request> requests, std::span<TensorFacts> facts,
           ResultCache& cache, PackedStore* packed, Accuracy accuracy, Task& task);

  /// Called between batches. It may end the scope, and let another analysis use the device.
  using Pause = std::function<void(std::optional<WeightStore::Scope>&)>;

  /// One result for each request. After a DeviceError it may be called again, and does what is
  /// left.
  std::vector<ResultPointer> run(DeviceContext& device, const Quantizer::ResultSink& sink,
                                 const Quantizer::FocusSource& focus, const Pause& pause);

 private:
  struct Item {
    std::size_t tensor = 0;
    Assignment assignment;
    std::int64_t cost = 1;  ///< Of measuring one weight.
    ResultPointer result;
    bool delivered = false;
    std::int64_t bytesAhead = 0;  ///< Of the progress that the task was told to expect.
  };
  enum class Pass { Profile, Measure };
  /// An item while its chunks are measured.
  struct Measurement {
    TensorResult result;
    std::optional<CalibratedSums> sums;
    ContentKey key{};
    PackedStore::Holder stored;  ///< Null unless its bytes go to the store.
  };
  using Group = std::vector<Item*>;
  using BatchHandler = std::function<void(std::size_t firstSlice, std::span<const Weights>)>;

  const TensorInfo& infoOf(const Item& item) const { return model_.tensors()[item.tensor]; }
  ResultCache::Key keyOf(const Item& item) const;
  ResultPointer remembered(const Item& item);
  bool needsProfile(const Item& item) const;
  std::int64_t costOf(const Item& item) const;
  void settleWithoutDevice(Item& item);
  void complete(Item& item, TensorResult result);
  Item* undeliveredFocus(const Quantizer::FocusSource& focus);
  void deliver(const Group& group, const Quantizer::ResultSink& sink);

  Group groupFrom(std::size_t first);
  std::vector<WeightRange> firstSlices(const Group& group) const;
  void process(const Group& group, std::span<const WeightRange> next);
  void profile(const Group& group, std::span<const WeightRange> next);
  void measure(const Group& group, std::span<const WeightRange> next);
  bool samples(const Scheme& scheme) const;
  bool stores(const Item& item) const;
  bool begin(const Item& item, const Layout& layout, Measurement& measurement);
  std::vector<Chunk> chunksOf(const Item& item, const Layout& layout) const;
  std::vector<Statistics> analyze(std::span<QuantizeJob> jobs,
                                  std::span<CalibratedSums* const> calibrated);
  bool storesDecoded() const;
  void settleWithFused(Item& item);
  Profile profileWithFused(const Item& item);
  Fit fit(const Item& item);
  void inBatches(Pass pass, std::span<const WeightRange> slices, std::span<const WeightRange> next,
                 const BatchHandler& handle);
  Item* itemOf(std::size_t tensor);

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

}  // namespace quantscope
