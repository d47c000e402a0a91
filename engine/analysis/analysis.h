#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engine/analysis/device.h"
#include "engine/analysis/quantizer.h"
#include "engine/analysis/result_cache.h"

namespace quantscope {

/// What has been found out about a tensor's values, whatever the scheme.
struct TensorFacts {
  std::shared_ptr<const Profile> profile;
  bool outsideFloatRange = false;
  std::vector<double> outputSignals;  ///< As in ErrorSheet, once they are measured.
  ResultPointer exported;  ///< Waits here for the next analysis, whatever the cache can hold.
};

/// Takes some tensors of a model through profile, fit and measurement, a group at a time. A group
/// is as many tensors as one call to the back end serves, or one tensor that needs several calls.
class Analysis {
 public:
  struct Order {
    std::size_t tensor = 0;
    Assignment assignment;
    bool measures = true;  ///< Or else it stops after the fit, for a LateMeasurement to go on.
  };

  /// `facts` has an entry for each tensor of the model. `orders` ascend by tensor.
  Analysis(const Model& model, std::vector<Order> orders, std::span<TensorFacts> facts,
           ResultCache& cache, Task& task);

  /// One result for each order. After a DeviceError it may be called again, and does what is left.
  std::vector<ResultPointer> run(Device& device, const Quantizer::ResultSink& sink,
                                 const Quantizer::FocusSource& focus);

 private:
  struct Item {
    std::size_t tensor = 0;
    Assignment assignment;
    bool measures = true;
    std::int64_t cost = 1;  ///< Of measuring one weight.
    ResultPointer result;
    bool delivered = false;
    std::int64_t bytesAhead = 0;  ///< Of the progress that the task was told to expect.
  };
  enum class Pass { Profile, Measure };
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
  std::vector<Slice> firstSlices(const Group& group) const;
  void process(const Group& group, std::span<const Slice> next);
  void profile(const Group& group, std::span<const Slice> next);
  void measure(const Group& group, std::span<const Slice> next);
  std::vector<Chunk> chunksOf(const Item& item, const Layout& layout) const;
  std::vector<Statistics> analyze(std::span<QuantizeJob> jobs, std::span<ErrorSheet* const> sheets);
  bool storesDecoded() const;
  void settleWithFused(Item& item);
  Profile profileWithFused(const Item& item);
  Fit fit(const Item& item);
  void inBatches(Pass pass, std::span<const Slice> slices, std::span<const Slice> next,
                 const BatchHandler& handle);
  Item* itemOf(std::size_t tensor);

  const Model& model_;
  std::span<TensorFacts> facts_;
  ResultCache& cache_;
  Task& task_;
  std::vector<Item> items_;
  Device* device_ = nullptr;
};

}  // namespace quantscope
