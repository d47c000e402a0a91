#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/analysis/prepared_model.h"
#include "engine/analysis/results.h"
#include "engine/analysis/work_limits.h"
#include "engine/task.h"
#include "kernels/device.h"

namespace quantscope {

enum class DeviceChoice { Auto, Cuda, Cpu };

struct DeviceOptions {
  DeviceChoice choice = DeviceChoice::Auto;
  int threads = 0;             ///< Zero for every core.
  std::int64_t gpuMemory = 0;  ///< The most to use, or zero for what is free.
  bool storesSearches = true;  ///< Off where no packed bytes will be read. See packed_store.h.
  bool operator==(const DeviceOptions&) const = default;
};

struct DeviceInfo {
  std::string backend;  ///< "cuda" or "cpu".
  std::string name;
  std::string whyCpu;  ///< Empty on the GPU.
};

/// Stands in for what a Quantizer otherwise takes from the machine.
struct DeviceSetup {
  std::function<std::unique_ptr<Device>()> makeGpu = makeCudaDevice;
  std::function<WorkLimits(const Backend&, int threads)> limitsFor = defaultLimits;
};

struct DeviceContext;

/// Where one tensor's values are wanted.
struct ValueJob {
  std::size_t tensor = 0;
  const TensorResult* result = nullptr;  ///< Null, or a kept one, for the original values.
  FloatType type = FloatType::F32;       ///< Integers stay as they are.
  std::byte* out = nullptr;
};

/// GPU memory that resident weights leave to another process, for as long as this lives.
struct DeviceLoan {
  std::int64_t bytes = 0;            ///< For that process to allocate.
  Buffer slot;                       ///< Beside those. It may be null.
  std::vector<std::uint8_t> handle;  ///< See Device::handleOf.
  std::shared_ptr<const void> term;
};

/// Gives the device to one thread at a time.
class DeviceLock {
 public:
  virtual ~DeviceLock() = default;
  virtual void lock() = 0;  ///< May throw Cancelled.
  virtual void unlock() = 0;
  virtual bool isWanted() const = 0;  ///< By more urgent work than the holder's.
};

/// Moves a model's weights through a back end, in bounded memory, and remembers the results.
/// Calls block, come from one thread at a time, and throw FileError, DeviceError or Cancelled.
class Quantizer {
 public:
  using ResultSink = std::function<void(std::span<const ResultPointer>)>;
  using PlaneSink = std::function<void(int plane, std::int64_t offset, std::span<const std::byte>)>;
  using ValueSink = std::function<void(Range weights, std::span<const float> originals,
                                       std::span<const float> decoded)>;
  using FocusSource = std::function<std::optional<std::size_t>()>;

  /// Throws DeviceError if CUDA is demanded and cannot be had.
  explicit Quantizer(DeviceOptions options = {}, DeviceSetup setup = {});

  /// The device and results of `shared`, for another thread. Each call holds `lock`, but lends it
  /// between two batches if it is wanted. The searched bytes of its analyses last as long as it
  /// does.
  Quantizer(const Quantizer& shared, DeviceLock& lock);
  Quantizer(const Quantizer&) = delete;
  ~Quantizer();

  /// With DeviceChoice::Auto this becomes the CPU when the GPU fails, and the work goes on there.
  DeviceInfo device() const;
  const DeviceOptions& options() const;

  /// One result for each tensor of the model. `sink` sees them as they finish. `focus` is asked
  /// between batches which tensor should come next. If the work is long, `estimates` is called once
  /// ahead of its end, from any thread, with a result for every tensor. See estimator.h.
  std::vector<ResultPointer> analyze(const ModelPointer& model, const Recipe& recipe, Task& task,
                                     const ResultSink& sink = {}, const FocusSource& focus = {},
                                     Accuracy accuracy = Accuracy::Exact,
                                     const ResultSink& estimates = {});

  /// One result for each of `tensors`, which ascend, as analyzeTensor gives it.
  std::vector<ResultPointer> analyzeTensors(const ModelPointer& model,
                                            std::span<const std::size_t> tensors,
                                            const OptionalScheme& scheme, Task& task,
                                            Accuracy accuracy = Accuracy::Exact);

  /// One tensor under `scheme`, even if a recipe's default would pass it by.
  ResultPointer analyzeTensor(const ModelPointer& model, std::size_t tensor,
                              const OptionalScheme& scheme, Task& task,
                              Accuracy accuracy = Accuracy::Exact);

  /// Streams the planes of a result that has an exportedLayout, piece by piece.
  /// It advances `task` by the tensor's readableBytes(), which the caller has told it to expect.
  void readPacked(const ModelPointer& model, const TensorResult& result, Task& task,
                  const PlaneSink& sink);

  /// Streams what `weights` of such a tensor decode to, in order, and advances `task` by their
  /// readable bytes.
  void reconstruct(const ModelPointer& model, const TensorResult& result, Range weights, Task& task,
                   const ValueSink& sink);

  /// Writes whole tensors as a network computes with them, to host memory or else to the slot of a
  /// loan. It advances `task` by nothing.
  void writeValues(const ModelPointer& model, std::span<const ValueJob> jobs, bool toSlot,
                   Task& task);

  /// What `model` can spare, or must, with a slot of `slotBytes`. Nothing on a CPU.
  std::optional<DeviceLoan> lend(const Model& model, std::int64_t slotBytes);

  /// From now on `analyze` gives each of these wherever it would give one of the same scheme. That
  /// is how refined results come to be seen and exported, and how plain ones return.
  void prefer(const ModelPointer& model, std::span<const ResultPointer> results);

  /// Lets a higher layer work on the device, with the quantizer's threads.
  void useDevice(const ModelPointer& model, const std::function<void(DeviceContext&)>& work);

  /// The functions of pages.h, on this device.
  BytePage bytes(const PreparedModel& model, const TensorResult& result, int plane, Range range,
                 Task& task);
  WeightPage readings(const PreparedModel& model, const TensorResult& result, Range weights,
                      Task& task);

  /// Frees the weights and results of models that nobody holds any more, as every analysis does,
  /// and the results that were left for the next analysis to free.
  void releaseClosedModels();

 private:
  struct State;
  std::shared_ptr<State> state_;
  DeviceLock* lock_ = nullptr;
  std::vector<std::shared_ptr<void>> heldBytes_;
};

Totals totalsOf(const PreparedModel& model, std::span<const ResultPointer> results);

}  // namespace quantscope
