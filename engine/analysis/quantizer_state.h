#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/analysis/analysis.h"
#include "engine/analysis/refined_results.h"

namespace quantscope {

class Estimator;

using HeldDevice = std::unique_lock<DeviceLock>;

inline HeldDevice holdDevice(DeviceLock* lock) { return lock ? HeldDevice(*lock) : HeldDevice(); }

/// What the Quantizers of several threads share.
struct Quantizer::State {
  struct KnownModel {
    std::weak_ptr<const Model> model;
    std::vector<TensorFacts> facts;
    RefinedResults refined;
    std::shared_ptr<Estimator> estimator;  ///< Null until one is needed.
  };

  State(DeviceOptions chosenOptions, DeviceSetup chosenSetup);

  void use(std::unique_ptr<Device> backend, std::string whyCpu);
  void useCpu(std::string why);

  /// Runs `work`, and once more on the CPU if a GPU that nobody insisted on fails.
  template <class Work>
  auto onAnyDevice(const Work& work) {
    const bool mayRetry = mayFallBack;
    try {
      return work();
    } catch (const DeviceError& error) {
      if (!mayRetry) throw;
      if (mayFallBack) useCpu(std::string("The GPU failed: ") + error.what());
    }
    return work();
  }

  /// Lets more urgent work use the device, if any waits. That ends `scope`.
  void pause(HeldDevice& held, std::optional<WeightStore::Scope>& scope) const;

  void releaseClosedModels();
  KnownModel& remember(const ModelPointer& model);
  void run(Analysis& analysis, HeldDevice& held, const ResultSink& sink, const FocusSource& focus);

  // quantizer_reading.cpp has these.

  /// Room for a chunk's planes, valid until the next call.
  std::vector<std::byte*> planesFor(const Layout& layout, const Chunk& chunk, bool onDevice);

  /// Reads the packed chunks that cover `weights` in order. `handle` gets each with its planes, and
  /// a function that gives its weights.
  template <class Handler>
  void readChunks(HeldDevice held, const ModelPointer& model, const TensorResult& result,
                  Range weights, Task& task, const Handler& handle, bool staysOnDevice = false);

  /// `write` gets each piece of each tensor, while the next is read.
  template <class Writer>
  void readOriginals(const HeldDevice& held, const ModelPointer& model,
                     std::span<const ValueJob> jobs, const Writer& write);

  DeviceOptions options;
  DeviceSetup setup;
  bool mayFallBack = options.choice == DeviceChoice::Auto;
  tbb::task_arena threads;
  DeviceInfo info;
  std::unique_ptr<DeviceContext> device;
  Buffer output;  ///< After the device, which it must not outlive.
  std::int64_t outputBytes = 0;
  PackedStore packed;
  std::map<std::uint64_t, KnownModel> models;
  std::optional<ResultCache> cache;
  std::size_t closedModels = 0;  ///< Since memory was last given back to the system.
};

}  // namespace quantscope
