#include "engine/analysis/quantizer.h"

#include <algorithm>
#include <numeric>

#include "engine/analysis/assignment.h"
#include "engine/analysis/estimator.h"
#include "engine/analysis/fixed_results.h"
#include "engine/analysis/quantizer_state.h"
#include "kernels/platform/resources.h"

namespace quantscope {

Quantizer::State::State(DeviceOptions chosenOptions, DeviceSetup chosenSetup)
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

void Quantizer::State::use(std::unique_ptr<Device> backend, std::string whyCpu) {
  info = {backend->name(), backend->deviceName(), std::move(whyCpu)};
  WorkLimits limits = setup.limitsFor(*backend, options.threads);
  if (options.gpuMemory > 0 && backend->hasOwnMemory()) {
    limits = withinDeviceMemory(limits, options.gpuMemory);
  }
  output.reset();
  outputBytes = 0;
  device = std::make_unique<DeviceContext>(std::move(backend), limits, threads);
}

void Quantizer::State::useCpu(std::string why) {
  use(makeCpuDevice(options.threads), std::move(why));
  mayFallBack = false;
}

void Quantizer::State::pause(HeldDevice& held, std::optional<WeightStore::Scope>& scope) const {
  if (!held || !held.mutex()->isWanted()) return;
  const bool couldFallBack = mayFallBack;
  scope.reset();
  held.unlock();
  held.lock();
  if (mayFallBack != couldFallBack) throw DeviceError("it failed during the pause");
}

void Quantizer::State::releaseClosedModels() {
  const std::size_t closed = std::erase_if(models, [&](const auto& entry) {
    if (!entry.second.model.expired()) return false;
    cache->forget(entry.first);
    device->store.forget(entry.first);
    return true;
  });
  closedModels += closed;
  if (closed > 0) cache->freeSpent();
  if (device->meter) device->meter->releaseClosedFile();
}

Quantizer::State::KnownModel& Quantizer::State::remember(const ModelPointer& model) {
  releaseClosedModels();
  KnownModel& known = models[model->id()];
  known.model = model->weights();
  known.facts.resize(model->tensors().size());
  return known;
}

void Quantizer::State::run(Analysis& analysis, HeldDevice& held, const ResultSink& sink,
                           const FocusSource& focus) {
  const auto mayPause = [&](std::optional<WeightStore::Scope>& scope) { pause(held, scope); };
  onAnyDevice([&] { analysis.run(*device, sink, focus, mayPause); });
}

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
                                              const FocusSource& focus, Accuracy accuracy,
                                              const ResultSink& estimates) {
  if (const auto& fixed = model->fixed) {
    return state_->threads.execute([&] { return fixed->analyze(task, sink, focus); });
  }
  const std::vector<Assignment> assignments = assignSchemes(*model, recipe);
  std::vector<std::size_t> tensors(assignments.size());
  std::iota(tensors.begin(), tensors.end(), 0);

  HeldDevice held = holdDevice(lock_);
  State::KnownModel& known = state_->remember(model);
  PackedStore* store = state_->options.storesSearches ? &state_->packed : nullptr;
  Analysis analysis(*model, tensors, assignments, {known.facts, *state_->cache, store}, accuracy,
                    state_->threads, task);
  std::jthread estimating;
  if (estimates) {
    if (!known.estimator) known.estimator = std::make_shared<Estimator>(state_->options.threads);
    estimating = known.estimator->start({model, assignments, analysis.results()},
                                        *state_->device->backend, task, estimates);
  }

  const ResultSink deliver = [&](std::span<const ResultPointer> results) {
    // Else another thread's analysis would drop their bytes, and an export would search again.
    for (const ResultPointer& result : lock_ ? results : results.first(0)) {
      std::ranges::copy_if(known.facts[result->tensor].stored, std::back_inserter(heldBytes_),
                           [](const auto& bytes) { return bytes != nullptr; });
    }
    if (sink) sink(known.refined.inPlaceOf(*model, results));
  };
  state_->run(analysis, held, sink || lock_ ? deliver : ResultSink(), focus);
  return known.refined.inPlaceOf(*model, analysis.results());
}

std::vector<ResultPointer> Quantizer::analyzeTensors(const ModelPointer& model,
                                                     std::span<const std::size_t> tensors,
                                                     const OptionalScheme& scheme, Task& task,
                                                     Accuracy accuracy) {
  std::vector<Assignment> assignments;
  assignments.reserve(tensors.size());
  for (const std::size_t tensor : tensors)
    assignments.push_back(assignInTarget(*model, tensor, scheme));
  HeldDevice held = holdDevice(lock_);
  Analysis analysis(*model, tensors, assignments, {state_->remember(model).facts, *state_->cache},
                    accuracy, state_->threads, task);
  state_->run(analysis, held, {}, {});
  return analysis.results();
}

ResultPointer Quantizer::analyzeTensor(const ModelPointer& model, std::size_t tensor,
                                       const OptionalScheme& scheme, Task& task,
                                       Accuracy accuracy) {
  return analyzeTensors(model, {&tensor, 1}, scheme, task, accuracy).front();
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

void Quantizer::releaseClosedModels() {
  const HeldDevice held = holdDevice(lock_);
  state_->releaseClosedModels();
  state_->cache->freeSpent();
  if (std::exchange(state_->closedModels, 0) > 0) returnFreeMemory();
}

}  // namespace quantscope
