#include "engine/analysis/quantizer.h"

#include <algorithm>
#include <map>
#include <stdexcept>

#include "engine/analysis/analysis.h"
#include "engine/analysis/assignment.h"
#include "engine/analysis/fixed_results.h"
#include "engine/analysis/late_measurement.h"
#include "engine/analysis/pages.h"
#include "engine/calibration/steering.h"

namespace quantscope {
namespace {

std::vector<Analysis::Order> ordersOf(const Model& model, const Recipe& recipe) {
  std::vector<Analysis::Order> orders;
  orders.reserve(model.tensors().size());
  for (Assignment& assignment : assignSchemes(model, recipe)) {
    orders.push_back({orders.size(), std::move(assignment)});
  }
  return orders;
}

}  // namespace

struct Quantizer::State {
  struct KnownModel {
    std::weak_ptr<const Model> model;
    std::vector<TensorFacts> facts;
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
    cache.emplace(device->budgets.resultBytes);
  }

  void use(std::unique_ptr<Backend> backend, std::string whyCpu) {
    info = {backend->name(), backend->deviceName(), std::move(whyCpu)};
    Budgets budgets = setup.budgetsFor(*backend, options.threads);
    if (options.gpuMemory > 0 && backend->freeDeviceMemory() > 0) {
      budgets = withinDeviceMemory(budgets, options.gpuMemory);
    }
    output.reset();
    outputBytes = 0;
    device = std::make_unique<Device>(std::move(backend), budgets, threads);
  }

  void useCpu(std::string why) {
    use(makeCpuBackend(options.threads), std::move(why));
    mayFallBack = false;
  }

  /// Runs `work`, and once more on the CPU if a GPU that nobody insisted on fails.
  template <class Work>
  auto onAnyDevice(const Work& work) {
    try {
      return work();
    } catch (const DeviceError& error) {
      if (!mayFallBack) throw;
      useCpu(std::string("The GPU failed: ") + error.what());
    }
    return work();
  }

  void releaseClosedModels() {
    std::erase_if(models, [&](const auto& entry) {
      if (!entry.second.model.expired()) return false;
      cache->forget(entry.first);
      device->store.forget(entry.first);
      return true;
    });
    if (device->meter) device->meter->releaseClosedFile();
  }

  KnownModel& remember(const std::shared_ptr<const Model>& model) {
    releaseClosedModels();
    KnownModel& known = models[model->id()];
    known.model = model;
    known.facts.resize(model->tensors().size());
    return known;
  }

  std::vector<ResultPointer> analyze(const std::shared_ptr<const Model>& model,
                                     std::vector<Analysis::Order> orders, Task& task,
                                     const ResultSink& sink, const FocusSource& focus) {
    Analysis analysis(*model, std::move(orders), remember(model).facts, *cache, task);
    return onAnyDevice([&] { return analysis.run(*device, sink, focus); });
  }

  /// Room for a chunk's planes, valid until the next call.
  std::vector<std::byte*> planesFor(const Layout& layout, const Chunk& chunk) {
    std::vector<std::int64_t> offsets;
    std::int64_t bytes = 0;
    for (int plane = 0; plane < std::ssize(layout.planes()); ++plane) {
      offsets.push_back(bytes);
      bytes += roundUp(layout.bytesOf(plane, chunk), SlabPool::kAlignment);
    }
    if (bytes > outputBytes) {
      outputBytes = 0;
      output.reset();
      output = device->backend->allocateStaging(bytes);
      outputBytes = bytes;
    }
    std::vector<std::byte*> planes;
    planes.reserve(offsets.size());
    for (const std::int64_t offset : offsets) planes.push_back(output.get() + offset);
    return planes;
  }

  /// Encodes the chunks that cover `weights` in order, and hands each to `handle`.
  template <class Handler>
  void encodeChunks(const std::shared_ptr<const Model>& model, const TensorResult& result,
                    Range weights, LateMeasurement* measurement, Task& task,
                    const Handler& handle) {
    if (!result.fit) {
      throw std::invalid_argument(model->tensors().at(result.tensor).name +
                                  " is kept, so it cannot be encoded");
    }
    const Layout layout(result.fit->scheme, result.fit->matrix);
    const Calibration* calibration = model->tensors().at(result.tensor).calibration.get();
    remember(model);

    // Both outlast a failing GPU, so that the CPU goes on where it stopped.
    std::vector<Chunk> chunks;
    std::size_t done = 0;
    onAnyDevice([&] {
      WeightStore& store = device->store;
      const WeightStore::Session session(store, *model);
      if (chunks.empty()) {
        std::int64_t prompt = ceilDiv(device->budgets.batchWeights, costPerWeight(layout.scheme()));
        if (measurement && calibration) {
          prompt = std::min(prompt, ErrorMeter::batchWeights(device->budgets));
        }
        chunks = chunksByExpert(layout, calibration, weights,
                                std::min(prompt, store.weightsPerRead(result.tensor)));
      }
      for (; done < chunks.size(); ++done) {
        const Chunk& chunk = chunks[done];
        const Slice slice{result.tensor, chunk.weights()};
        const Slice next{result.tensor, chunks[std::min(done + 1, chunks.size() - 1)].weights()};
        const Fit fit = steered(*result.fit, calibration, chunk);
        const QuantizeJob job{&fit, chunk, store.fetch({&slice, 1}, {&next, 1}).front(),
                              planesFor(layout, chunk)};
        if (measurement) {
          measurement->encode(*device, layout, job, task);
        } else {
          device->backend->encode({&job, 1});
        }
        handle(layout, job);
      }
    });
  }

  DeviceOptions options;
  DeviceSetup setup;
  bool mayFallBack = options.choice == DeviceChoice::Auto;
  tbb::task_arena threads;
  DeviceInfo info;
  std::unique_ptr<Device> device;
  Buffer output;  ///< After the device, which it must not outlive.
  std::int64_t outputBytes = 0;
  std::map<std::uint64_t, KnownModel> models;
  std::optional<ResultCache> cache;
};

Quantizer::Quantizer(DeviceOptions options, DeviceSetup setup)
    : state_(std::make_unique<State>(options, std::move(setup))) {}

Quantizer::~Quantizer() = default;

DeviceInfo Quantizer::device() const { return state_->info; }

std::vector<ResultPointer> Quantizer::analyze(const std::shared_ptr<const Model>& model,
                                              const Recipe& recipe, Task& task,
                                              const ResultSink& sink, const FocusSource& focus) {
  if (const auto& fixed = model->catalogue().fixed) {
    return state_->threads.execute([&] { return fixed->analyze(task, sink, focus); });
  }
  return state_->analyze(model, ordersOf(*model, recipe), task, sink, focus);
}

std::vector<ResultPointer> Quantizer::analyzeForEncoding(const std::shared_ptr<const Model>& model,
                                                         const Recipe& recipe, Task& task) {
  std::vector<Analysis::Order> orders = ordersOf(*model, recipe);
  for (Analysis::Order& order : orders) {
    order.measures = !LateMeasurement::suits(model->tensors()[order.tensor], order.assignment);
  }
  std::vector<ResultPointer> results = state_->analyze(model, std::move(orders), task, {}, {});
  std::vector<TensorFacts>& facts = state_->remember(model).facts;
  for (const ResultPointer& result : results) {
    if (result->statistics.count > 0) facts[result->tensor].exported = result;
  }
  return results;
}

std::vector<ResultPointer> Quantizer::analyzeTensors(const std::shared_ptr<const Model>& model,
                                                     std::span<const std::size_t> tensors,
                                                     const Choice& scheme, Task& task) {
  std::vector<Analysis::Order> orders;
  orders.reserve(tensors.size());
  for (const std::size_t tensor : tensors)
    orders.push_back({tensor, assignInTarget(*model, tensor, scheme)});
  return state_->analyze(model, std::move(orders), task, {}, {});
}

ResultPointer Quantizer::analyzeTensor(const std::shared_ptr<const Model>& model,
                                       std::size_t tensor, const Choice& scheme, Task& task) {
  return analyzeTensors(model, {&tensor, 1}, scheme, task).front();
}

void Quantizer::encode(const std::shared_ptr<const Model>& model, const TensorResult& result,
                       Task& task, const PlaneSink& sink) {
  const TensorInfo& tensor = model->tensors().at(result.tensor);
  const auto measurement =
      LateMeasurement::isDue(result) ? std::make_unique<LateMeasurement>(tensor, result) : nullptr;
  std::optional<Chunk> previous;
  state_->encodeChunks(model, result, {0, tensor.elements()}, measurement.get(), task,
                       [&](const Layout& layout, const QuantizeJob& job) {
                         for (int plane = 0; plane < std::ssize(job.planes); ++plane) {
                           // A record that the chunks share is sent once.
                           const std::vector<Range> sent =
                               previous ? layout.piecesOf(plane, *previous) : std::vector<Range>();
                           const std::byte* from = job.planes[plane];
                           for (const Range& piece : layout.piecesOf(plane, job.chunk)) {
                             if (std::find(sent.begin(), sent.end(), piece) == sent.end()) {
                               sink(plane, piece.begin, {from, from + piece.size()});
                             }
                             from += piece.size();
                           }
                         }
                         previous = job.chunk;
                         task.advance(job.chunk.matrix.size() * bytesOf(tensor.type));
                       });
  if (measurement) state_->remember(model).facts[result.tensor].exported = measurement->finish();
}

void Quantizer::reconstruct(const std::shared_ptr<const Model>& model, const TensorResult& result,
                            Range weights, Task& task, const ValueSink& sink) {
  if (const auto& fixed = model->catalogue().fixed; fixed && !result.fit) {
    return fixed->reconstruct(result.tensor, weights, task, sink);
  }
  const TensorInfo& tensor = model->tensors().at(result.tensor);
  std::vector<std::byte> stored;
  std::vector<float> originals;
  std::vector<float> decoded;
  state_->encodeChunks(
      model, result, weights, nullptr, task, [&](const Layout& layout, const QuantizeJob& job) {
        const Range all = job.chunk.weights();
        const Range wanted{std::max(all.begin, weights.begin), std::min(all.end, weights.end)};
        if (wanted.empty()) return;
        Backend& backend = *state_->device->backend;
        decoded.resize(all.size());
        const DecodeJob decoding{
            layout.scheme(), job.chunk, {job.planes.begin(), job.planes.end()}, decoded.data()};
        backend.decode({&decoding, 1});

        const Weights part = job.weights.slice(wanted.begin - all.begin, wanted.size());
        stored.resize(part.count * bytesOf(part.type));
        backend.copy(stored.data(), part.data, std::ssize(stored));
        originals.resize(part.count);
        widen({stored.data(), part.type, part.count}, originals.data());
        sink(wanted, originals,
             std::span(decoded).subspan(wanted.begin - all.begin, wanted.size()));
        task.advance(wanted.size() * bytesOf(tensor.type));
      });
}

BytePage Quantizer::bytes(const Model& model, const TensorResult& result, int plane, Range range,
                          Task& task) {
  return state_->onAnyDevice(
      [&] { return readBytePage(*state_->device->backend, model, result, plane, range, task); });
}

WeightPage Quantizer::readings(const Model& model, const TensorResult& result, Range weights,
                               Task& task) {
  return state_->onAnyDevice(
      [&] { return readWeightPage(*state_->device->backend, model, result, weights, task); });
}

void Quantizer::releaseClosedModels() { state_->releaseClosedModels(); }

}  // namespace quantscope
