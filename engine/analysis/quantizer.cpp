#include "engine/analysis/quantizer.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "engine/analysis/analysis.h"
#include "engine/analysis/assignment.h"
#include "engine/analysis/assignment_policy.h"
#include "engine/analysis/fixed_results.h"
#include "engine/analysis/pages.h"
#include "engine/analysis/refined_results.h"
#include "engine/calibration/importance.h"
#include "engine/model/float_conversion.h"
#include "kernels/device.h"
#include "kernels/platform/resources.h"
#include "kernels/schemes/traits.h"

namespace quantscope {

namespace {

using HeldDevice = std::unique_lock<DeviceLock>;

HeldDevice holdDevice(DeviceLock* lock) { return lock ? HeldDevice(*lock) : HeldDevice(); }

}  // namespace

struct Quantizer::State {
  struct KnownModel {
    std::weak_ptr<const Model> model;
    std::vector<TensorFacts> facts;
    RefinedResults refined;
  };

  State(DeviceOptions chosenOptions, DeviceSetup chosenSetup)
      : options(chosenOptions),
        setup(std::move(chosenSetup)),
        threads(options.threads > 0 ? options.threads : tbb::task_arena::automatic) {
    if (options.choice == DeviceChoice::Cpu) {
      useCpu("The CPU was chosen.");
    } else {
      try {
        use(setup.makeGpu(), {});
      } catch (const DeviceError& error) {
        if (options.choice == DeviceChoice::Cuda) throw;
        useCpu(error.what());
      }
    }
    cache.emplace(device->limits.resultBytes);
  }

  void use(std::unique_ptr<Device> backend, std::string whyCpu) {
    info = {backend->name(), backend->deviceName(), std::move(whyCpu)};
    WorkLimits limits = setup.limitsFor(*backend, options.threads);
    if (options.gpuMemory > 0 && backend->hasOwnMemory()) {
      limits = withinDeviceMemory(limits, options.gpuMemory);
    }
    output.reset();
    outputBytes = 0;
    device = std::make_unique<DeviceContext>(std::move(backend), limits, threads);
  }

  void useCpu(std::string why) {
    use(makeCpuDevice(options.threads), std::move(why));
    mayFallBack = false;
  }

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
  void pause(HeldDevice& held, std::optional<WeightStore::Scope>& scope) const {
    if (!held || !held.mutex()->isWanted()) return;
    const bool couldFallBack = mayFallBack;
    scope.reset();
    held.unlock();
    held.lock();
    if (mayFallBack != couldFallBack) throw DeviceError("it failed during the pause");
  }

  void releaseClosedModels() {
    closedModels += std::erase_if(models, [&](const auto& entry) {
      if (!entry.second.model.expired()) return false;
      cache->forget(entry.first);
      device->store.forget(entry.first);
      return true;
    });
    if (device->meter) device->meter->releaseClosedFile();
  }

  KnownModel& remember(const ModelPointer& model) {
    releaseClosedModels();
    KnownModel& known = models[model->id()];
    known.model = model->weights();
    known.facts.resize(model->tensors().size());
    return known;
  }

  std::vector<ResultPointer> analyze(HeldDevice& held, const ModelPointer& model,
                                     std::vector<Analysis::Request> requests, PackedStore* store,
                                     Accuracy accuracy, Task& task, const ResultSink& sink,
                                     const FocusSource& focus) {
    Analysis analysis(*model, std::move(requests), remember(model).facts, *cache, store, accuracy,
                      task);
    const auto mayPause = [&](std::optional<WeightStore::Scope>& scope) { pause(held, scope); };
    return onAnyDevice([&] { return analysis.run(*device, sink, focus, mayPause); });
  }

  /// Room for a chunk's planes, valid until the next call.
  std::vector<std::byte*> planesFor(const Layout& layout, const Chunk& chunk, bool onDevice) {
    std::vector<std::int64_t> offsets;
    std::int64_t bytes = 0;
    for (int plane = 0; plane < std::ssize(layout.planes()); ++plane) {
      offsets.push_back(bytes);
      bytes += roundUp(layout.bytesOf(plane, chunk), SlabPool::kAlignment);
    }
    if (!onDevice && bytes > outputBytes) {
      outputBytes = 0;
      output.reset();
      output = device->backend->allocateStaging(bytes);
      outputBytes = bytes;
    }
    std::byte* const start = onDevice ? device->values.planes(bytes) : output.get();
    std::vector<std::byte*> planes;
    planes.reserve(offsets.size());
    for (const std::int64_t offset : offsets) planes.push_back(start + offset);
    return planes;
  }

  /// Reads the packed chunks that cover `weights` in order. `handle` gets each with its planes, and
  /// a function that gives its weights.
  template <class Handler>
  void readChunks(HeldDevice held, const ModelPointer& model, const TensorResult& result,
                  Range weights, Task& task, const Handler& handle, bool staysOnDevice = false) {
    const std::shared_ptr<const Layout> layout = requireLayout(*model, result);
    remember(model);

    // Both outlast a failing GPU, so that the CPU goes on where it stopped.
    std::vector<Chunk> chunks;
    std::size_t done = 0;
    onAnyDevice([&] {
      WeightStore& store = device->store;
      std::optional<WeightStore::Scope> scope;
      if (chunks.empty()) {
        const std::int64_t size =
            std::min(ceilDiv(device->limits.batchWeights, costPerWeight(layout->scheme())),
                     store.weightsPerRead(model->tensors()[result.tensor]));
        chunks = chunksByExpert(*layout, model->calibrationOf(result.tensor), weights, size);
      }
      for (; done < chunks.size(); ++done) {
        pause(held, scope);
        const Chunk& chunk = chunks[done];
        std::optional<Weights> fetched;
        const std::function<Weights()> fetch = [&] {
          const WeightRange own{result.tensor, chunk.weights()};
          const WeightRange next{result.tensor,
                                 chunks[std::min(done + 1, chunks.size() - 1)].weights()};
          if (!scope) scope.emplace(store, *model);
          if (!fetched) fetched = store.fetch({&own, 1}, {&next, 1}).front();
          return *fetched;
        };
        const std::vector<std::byte*> planes = planesFor(*layout, chunk, staysOnDevice);
        result.packed->readChunk({*model, result, *layout, *device->backend, task}, chunk, fetch,
                                 planes);
        handle(*layout, chunk, planes, fetch);
      }
    });
  }

  /// `write` gets each piece of each tensor, while the next is read.
  template <class Writer>
  void readOriginals(const HeldDevice& /*held*/, const ModelPointer& model,
                     std::span<const ValueJob> jobs, const Writer& write) {
    remember(model);
    onAnyDevice([&] {
      WeightStore& store = device->store;
      const WeightStore::Scope scope(store, *model);
      std::vector<std::pair<const ValueJob*, WeightRange>> pieces;
      for (const ValueJob& job : jobs) {
        const TensorInfo& tensor = model->tensors()[job.tensor];
        store.reserve(job.tensor);
        const std::int64_t size = store.weightsPerRead(tensor);
        for (std::int64_t at = 0; at < tensor.elements(); at += size) {
          pieces.push_back({&job, {job.tensor, {at, std::min(tensor.elements(), at + size)}}});
        }
      }
      for (std::size_t i = 0; i < pieces.size(); ++i) {
        const auto& [job, piece] = pieces[i];
        const WeightRange& next = pieces[std::min(i + 1, pieces.size() - 1)].second;
        write(*job, piece.weights.begin, store.fetch({&piece, 1}, {&next, 1}).front());
      }
    });
  }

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

Quantizer::Quantizer(DeviceOptions options, DeviceSetup setup)
    : state_(std::make_shared<State>(options, std::move(setup))) {}

Quantizer::Quantizer(const Quantizer& shared, DeviceLock& lock)
    : state_(shared.state_), lock_(&lock) {}

Quantizer::~Quantizer() = default;

DeviceInfo Quantizer::device() const {
  const HeldDevice held = holdDevice(lock_);
  return state_->info;
}

const DeviceOptions& Quantizer::options() const { return state_->options; }

std::vector<ResultPointer> Quantizer::analyze(const ModelPointer& model, const Recipe& recipe,
                                              Task& task, const ResultSink& sink,
                                              const FocusSource& focus, Accuracy accuracy) {
  if (const auto& fixed = model->fixed) {
    return state_->threads.execute([&] { return fixed->analyze(task, sink, focus); });
  }
  std::vector<Analysis::Request> requests;
  requests.reserve(model->tensors().size());
  for (Assignment& assignment : assignSchemes(*model, recipe)) {
    requests.push_back({requests.size(), std::move(assignment)});
  }
  PackedStore* store = state_->options.storesSearches ? &state_->packed : nullptr;
  // Else another thread's analysis would drop them, and an export would search again.
  const auto holdBytes = [&](std::span<const ResultPointer> results) {
    const std::vector<TensorFacts>& facts = state_->models.at(model->id()).facts;
    for (const ResultPointer& result : results) {
      std::ranges::copy_if(facts[result->tensor].stored, std::back_inserter(heldBytes_),
                           [](const auto& held) { return held != nullptr; });
    }
  };
  const auto preferred = [&](std::span<const ResultPointer> results) {
    return state_->models.at(model->id()).refined.inPlaceOf(*model, results);
  };
  const ResultSink deliver = [&](std::span<const ResultPointer> results) {
    if (lock_) holdBytes(results);
    if (sink) sink(preferred(results));
  };
  HeldDevice held = holdDevice(lock_);
  return preferred(
      state_->analyze(held, model, std::move(requests), store, accuracy, task, deliver, focus));
}

std::vector<ResultPointer> Quantizer::analyzeTensors(const ModelPointer& model,
                                                     std::span<const std::size_t> tensors,
                                                     const OptionalScheme& scheme, Task& task,
                                                     Accuracy accuracy) {
  std::vector<Analysis::Request> requests;
  requests.reserve(tensors.size());
  for (const std::size_t tensor : tensors)
    requests.push_back({tensor, assignInTarget(*model, tensor, scheme)});
  HeldDevice held = holdDevice(lock_);
  return state_->analyze(held, model, std::move(requests), nullptr, accuracy, task, {}, {});
}

ResultPointer Quantizer::analyzeTensor(const ModelPointer& model, std::size_t tensor,
                                       const OptionalScheme& scheme, Task& task,
                                       Accuracy accuracy) {
  return analyzeTensors(model, {&tensor, 1}, scheme, task, accuracy).front();
}

void Quantizer::readPacked(const ModelPointer& model, const TensorResult& result, Task& task,
                           const PlaneSink& sink) {
  const TensorInfo& tensor = model->tensors().at(result.tensor);
  std::optional<Chunk> previous;
  const auto send = [&](const Layout& layout, const Chunk& chunk, const auto& planes, const auto&) {
    for (int plane = 0; plane < std::ssize(planes); ++plane) {
      // A record that the chunks share is sent once.
      const std::vector<Range> sent =
          previous ? layout.piecesOf(plane, *previous) : std::vector<Range>();
      const std::byte* from = planes[plane];
      for (const Range& piece : layout.piecesOf(plane, chunk)) {
        if (std::ranges::find(sent, piece) == sent.end()) {
          sink(plane, piece.begin, {from, from + piece.size()});
        }
        from += piece.size();
      }
    }
    previous = chunk;
    task.advance(chunk.matrix.size() * bytesOf(tensor.type));
  };
  state_->readChunks(holdDevice(lock_), model, result, {0, tensor.elements()}, task, send);
}

void Quantizer::reconstruct(const ModelPointer& model, const TensorResult& result, Range weights,
                            Task& task, const ValueSink& sink) {
  if (model->fixed && !result.fit)
    return model->fixed->reconstruct(result.tensor, weights, task, sink);
  const TensorInfo& tensor = model->tensors().at(result.tensor);
  std::vector<std::byte> stored;
  std::vector<float> originals;
  std::vector<float> decoded;
  const auto decode = [&](const Layout& layout, const Chunk& chunk, const auto& planes,
                          const std::function<Weights()>& fetch) {
    const Range wanted = intersection(weights, chunk.weights());
    if (wanted.empty()) return;
    Backend& backend = *state_->device->backend;
    decoded.resize(chunk.matrix.size());
    const DecodeJob job{layout.scheme(), chunk, {planes.begin(), planes.end()}, decoded.data()};
    backend.decode({&job, 1});

    const std::int64_t skipped = wanted.begin - chunk.firstWeight;
    const Weights part = fetch().slice(skipped, wanted.size());
    stored.resize(part.count * bytesOf(part.type));
    backend.copy(stored.data(), part.data, std::ssize(stored));
    originals.resize(part.count);
    widen({stored.data(), part.type, part.count}, originals.data());
    sink(wanted, originals, std::span(decoded).subspan(skipped, wanted.size()));
    task.advance(wanted.size() * bytesOf(tensor.type));
  };
  state_->readChunks(holdDevice(lock_), model, result, weights, task, decode);
}

void Quantizer::writeValues(const ModelPointer& model, std::span<const ValueJob> jobs, bool toSlot,
                            Task& task) {
  const auto writer = [&]() -> ValueWriter& {
    task.advance(0);
    if (toSlot && !state_->device->backend->hasOwnMemory()) throw DeviceError(state_->info.whyCpu);
    return state_->device->values;
  };
  const auto placeOf = [&](const ValueJob& job, std::int64_t weight) {
    return ValueWriter::Place{job.out + weight * bytesOf(job.type), job.type, toSlot};
  };
  std::vector<ValueJob> originals;
  for (const ValueJob& job : jobs) {
    const TensorInfo& tensor = model->tensors().at(job.tensor);
    const Range whole{0, tensor.elements()};
    if (!isFloating(tensor.type)) {
      std::vector<std::byte> bytes(tensor.readableBytes());
      model->read(job.tensor, 0, bytes);
      const HeldDevice held = holdDevice(lock_);
      writer().copy(bytes, job.out);
    } else if (job.result == nullptr || !job.result->assignment.scheme) {
      originals.push_back(job);
    } else if (model->fixed && !job.result->fit) {
      Task uncounted = task.part(0);
      model->fixed->reconstruct(job.tensor, whole, uncounted, [&](Range at, auto, auto decoded) {
        const HeldDevice held = holdDevice(lock_);
        writer().write({decoded.data(), FloatType::F32, at.size()}, placeOf(job, at.begin));
      });
    } else {
      const bool rounds = model->policy && model->policy->storesDecoded();
      const auto decode = [&](const Layout& layout, const Chunk& chunk, const auto& planes, auto&) {
        writer().decode({layout.scheme(), chunk, {planes.begin(), planes.end()}},
                        rounds ? loadedType(tensor.type) : FloatType::F32,
                        placeOf(job, chunk.firstWeight));
      };
      state_->readChunks(holdDevice(lock_), model, *job.result, whole, task, decode,
                         job.result->packed == recomputedBytes());
    }
  }
  state_->readOriginals(holdDevice(lock_), model, originals,
                        [&](const ValueJob& job, std::int64_t first, const Weights& weights) {
                          writer().write(weights, placeOf(job, first));
                        });
}

std::optional<DeviceLoan> Quantizer::lend(const Model& model, std::int64_t slotBytes) {
  const HeldDevice held = holdDevice(lock_);
  DeviceContext& device = *state_->device;
  if (!device.backend->hasOwnMemory()) return std::nullopt;
  std::int64_t weightBytes = 0;
  for (const TensorInfo& tensor : model.tensors()) weightBytes += tensor.readableBytes();
  const std::int64_t bytes = bytesToLend(device.store.capacity(), weightBytes, slotBytes);
  DeviceLoan loan{.bytes = bytes - slotBytes, .term = device.store.lend(bytes)};
  loan.slot = device.backend->tryAllocate(slotBytes);
  if (loan.slot) loan.handle = device.backend->handleOf(loan.slot);
  return loan;
}

void Quantizer::prefer(const ModelPointer& model, std::span<const ResultPointer> results) {
  const HeldDevice held = holdDevice(lock_);
  state_->remember(model).refined.prefer(*model, results);
}

void Quantizer::useDevice(const ModelPointer& model,
                          const std::function<void(DeviceContext&)>& work) {
  const HeldDevice held = holdDevice(lock_);
  state_->remember(model);
  state_->threads.execute([&] { work(*state_->device); });
}

BytePage Quantizer::bytes(const PreparedModel& model, const TensorResult& result, int plane,
                          Range range, Task& task) {
  const HeldDevice held = holdDevice(lock_);
  return state_->onAnyDevice(
      [&] { return readBytePage(*state_->device->backend, model, result, plane, range, task); });
}

WeightPage Quantizer::readings(const PreparedModel& model, const TensorResult& result,
                               Range weights, Task& task) {
  const HeldDevice held = holdDevice(lock_);
  return state_->onAnyDevice(
      [&] { return readWeightPage(*state_->device->backend, model, result, weights, task); });
}

void Quantizer::releaseClosedModels() {
  const HeldDevice held = holdDevice(lock_);
  state_->releaseClosedModels();
  if (std::exchange(state_->closedModels, 0) > 0) returnFreeMemory();
}

}  // namespace quantscope
