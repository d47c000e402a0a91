#include "engine/session/scheduler.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <new>

#include "engine/analysis/assignment.h"
#include "engine/analysis/pages.h"
#include "engine/session/lane.h"
#include "engine/session/open_model.h"
#include "kernels/device.h"

namespace quantscope {
namespace {

/// A newer request stops the older ones of its kind, except of the last two.
enum class Kind { Open, Analysis, ExportSizing, Background, Other };

/// Unwinds background work when other work waits behind it.
struct Displaced {};

constexpr std::size_t kNoFocus = SIZE_MAX;
constexpr std::uint64_t kUntagged = 0;

struct Request {
  RequestId id = 0;
  Kind kind = Kind::Other;
  Lane* lane = nullptr;
  std::stop_source stop;
  bool ended = false;  ///< Guarded by the mutex of the listener.
};

event::Planned planOf(const PreparedModel& model, const Recipe& recipe) {
  event::Planned plan{assignSchemes(model, recipe), model.originalBytes()};
  for (const Assignment& assignment : plan.assignments) plan.bytes += assignment.bytes;
  return plan;
}

}  // namespace

/// Three lanes, so that nothing quick waits for something slow: one opens files, one owns the
/// device, and one makes pages and plans. Pages are encoded on the CPU, which gives the same bytes.
struct Scheduler::State {
  /// Returns the request's final event.
  using Work = std::function<Event(Request&, Task&)>;

  State(Listener givenListener, DeviceSetup givenSetup)
      : listener(std::move(givenListener)), setup(std::move(givenSetup)) {}

  std::shared_ptr<Request> submit(Kind kind, Lane& lane, Work work) {
    const std::lock_guard lock(requestsMutex);
    auto request = std::make_shared<Request>(Request{++lastId, kind, &lane});
    if (closing) request->stop.request_stop();
    for (const auto& [id, older] : requests) {
      if (kind < Kind::Background && older->kind == kind) stop(*older);
    }
    requests.emplace(request->id, request);
    enqueue(request, std::move(work));
    return request;
  }

  /// Needs `requestsMutex`.
  void enqueue(const std::shared_ptr<Request>& request, Work work) {
    Lane& runner = closing ? quickLane : *request->lane;
    runner.push(request->id, [this, request, work = std::move(work)] { run(*request, work); });
  }

  bool foregroundWaits() {
    const std::lock_guard lock(requestsMutex);
    return std::ranges::any_of(requests, [this](const auto& entry) {
      const Request& request = *entry.second;
      return request.lane == &deviceLane && request.kind != Kind::Background &&
             !request.stop.stop_requested();
    });
  }

  /// Needs `requestsMutex`. A request that still waits ends at once, not when its turn comes.
  void stop(Request& request) {
    request.stop.request_stop();
    if (Lane::Job job = request.lane->withdraw(request.id)) {
      quickLane.push(kUntagged, std::move(job));
    }
  }

  void run(Request& request, const Work& work) {
    using Clock = std::chrono::steady_clock;
    constexpr auto kProgressInterval = std::chrono::milliseconds(33);
    auto reported = Clock::now();
    Task task(request.stop.get_token(), [&](Progress progress) {
      if (request.kind == Kind::Background && !request.stop.stop_requested() && foregroundWaits())
        throw Displaced();
      if (progress.total == 0 || Clock::now() - reported < kProgressInterval) return;
      reported = Clock::now();
      send(request, event::Progressed{progress});
    });

    Event last = event::Stopped{};
    try {
      task.advance(0);
      last = work(request, task);
    } catch (const Displaced&) {
      const std::lock_guard lock(requestsMutex);
      return enqueue(requests.at(request.id), work);
    } catch (const Cancelled&) {
      last = event::Stopped{};
    } catch (const std::bad_alloc&) {
      last = event::Failed{"There is not enough memory."};
    } catch (const std::exception& error) {
      last = event::Failed{error.what()};
    }
    {
      const std::lock_guard lock(requestsMutex);
      requests.erase(request.id);
    }
    send(request, std::move(last), true);
  }

  void send(Request& request, Event event, bool isLast = false) {
    const std::lock_guard lock(listenerMutex);
    if (request.ended) return;
    request.ended = isLast;
    listener(request.id, std::move(event));
  }

  /// Runs `work` with the quantizer, and tells of a device that starts or changes meanwhile.
  template <class DeviceWork>
  auto withQuantizer(Request& request, const DeviceWork& work) {
    if (!quantizer) quantizer = std::make_unique<Quantizer>(DeviceOptions(), setup);
    announceDevice(request);
    try {
      auto outcome = work(*quantizer);
      announceDevice(request);
      return outcome;
    } catch (...) {
      announceDevice(request);
      throw;
    }
  }

  void announceDevice(Request& request) {
    DeviceInfo device = quantizer->device();
    if (device.backend == announcedBackend) return;
    announcedBackend = device.backend;
    send(request, event::DeviceReady{std::move(device)});
  }

  Backend& pageBackend() {
    if (!cpu) cpu = makeCpuDevice(1);
    return *cpu;
  }

  Listener listener;
  std::mutex listenerMutex;
  DeviceSetup setup;
  std::atomic<std::size_t> focus = kNoFocus;

  std::mutex requestsMutex;
  std::map<RequestId, std::shared_ptr<Request>> requests;
  RequestId lastId = 0;
  bool closing = false;

  std::unique_ptr<Quantizer> quantizer;  ///< Only for the device lane.
  std::string announcedBackend;          ///< Only for the device lane.
  std::unique_ptr<Device> cpu;           ///< Only for the quick lane.

  Lane quickLane;
  Lane fileLane;
  Lane deviceLane{[this] {
    if (quantizer) quantizer->releaseClosedModels();
  }};
};

Scheduler::Scheduler(Listener listener, DeviceSetup setup)
    : state_(std::make_unique<State>(std::move(listener), std::move(setup))) {}

Scheduler::~Scheduler() {
  {
    const std::lock_guard lock(state_->requestsMutex);
    state_->closing = true;
    for (const auto& [id, request] : state_->requests) state_->stop(*request);
  }
  state_->deviceLane.finish();
  state_->fileLane.finish();
  state_->quickLane.finish();
}

RequestId Scheduler::useDevice(DeviceOptions options) {
  State& state = *state_;
  const auto work = [&state, options](Request&, Task& task) {
    auto quantizer = std::make_unique<Quantizer>(options, state.setup);
    task.advance(0);
    state.quantizer = std::move(quantizer);
    state.announcedBackend = state.quantizer->device().backend;
    return event::DeviceReady{state.quantizer->device()};
  };
  return state.submit(Kind::Other, state.deviceLane, work)->id;
}

RequestId Scheduler::open(std::filesystem::path path) {
  auto work = [path = std::move(path)](Request&, Task& task) {
    event::Opened opened{path.empty() ? openSampleModel() : openModel(path)};
    task.advance(0);
    return opened;
  };
  return state_->submit(Kind::Open, state_->fileLane, std::move(work))->id;
}

RequestId Scheduler::analyze(ModelPointer model, Recipe recipe, std::optional<std::size_t> focus) {
  State& state = *state_;
  state.focus = focus.value_or(kNoFocus);

  // The plan needs no device, so it is sent by whichever lane is free first.
  struct Inputs {
    ModelPointer model;
    Recipe recipe;
    std::mutex planning;
    bool planned = false;
  };
  auto inputs = std::make_shared<Inputs>();
  inputs->model = std::move(model);
  inputs->recipe = std::move(recipe);
  const auto sendPlan = [&state, inputs](Request& request) {
    const std::lock_guard lock(inputs->planning);
    if (inputs->planned) return;
    state.send(request, planOf(*inputs->model, inputs->recipe));
    inputs->planned = true;
  };

  const auto work = [&state, inputs, sendPlan](Request& request, Task& task) {
    sendPlan(request);
    const auto sink = [&](std::span<const ResultPointer> results) {
      state.send(request, event::Results{{results.begin(), results.end()}});
    };
    const auto inFocus = [&] {
      const std::size_t tensor = state.focus;
      return tensor == kNoFocus ? std::nullopt : std::optional(tensor);
    };
    const auto results = state.withQuantizer(request, [&](Quantizer& quantizer) {
      return quantizer.analyze(inputs->model, inputs->recipe, task, sink, inFocus);
    });
    return event::Analyzed{totalsOf(*inputs->model, results)};
  };

  const std::shared_ptr<Request> request = state.submit(Kind::Analysis, state.deviceLane, work);
  state.quickLane.push(kUntagged, [request, sendPlan] {
    try {
      if (!request->stop.stop_requested()) sendPlan(*request);
    } catch (const std::exception&) {
      return;  // The device lane tries again, and reports the failure.
    }
  });
  return request->id;
}

void Scheduler::focus(std::size_t tensor) { state_->focus = tensor; }

RequestId Scheduler::bytes(ModelPointer model, ResultPointer result, int plane, Range range) {
  State& state = *state_;
  auto work = [&state, model = std::move(model), result = std::move(result), plane, range](
                  Request&, Task& task) {
    return event::Bytes{readBytePage(state.pageBackend(), *model, *result, plane, range, task)};
  };
  return state.submit(Kind::Other, state.quickLane, std::move(work))->id;
}

RequestId Scheduler::readings(ModelPointer model, ResultPointer result, Range weights) {
  State& state = *state_;
  auto work = [&state, model = std::move(model), result = std::move(result), weights](Request&,
                                                                                      Task& task) {
    return event::Readings{readWeightPage(state.pageBackend(), *model, *result, weights, task)};
  };
  return state.submit(Kind::Other, state.quickLane, std::move(work))->id;
}

RequestId Scheduler::sizeExport(ModelPointer model, Recipe recipe, std::string format) {
  State& state = *state_;
  auto work = [&state, model = std::move(model), recipe = std::move(recipe),
               format = std::move(format)](Request& request, Task& task) {
    return state.withQuantizer(request, [&](Quantizer& quantizer) {
      return event::ExportSized{planExport(quantizer, model, recipe, format, task)};
    });
  };
  return state.submit(Kind::ExportSizing, state.deviceLane, std::move(work))->id;
}

RequestId Scheduler::exportModel(ModelPointer model, Recipe recipe, Destination destination) {
  State& state = *state_;
  auto work = [&state, model = std::move(model), recipe = std::move(recipe),
               destination = std::move(destination)](Request& request, Task& task) {
    return state.withQuantizer(request, [&](Quantizer& quantizer) {
      const ExportPlan plan = quantscope::exportModel(quantizer, model, recipe, destination, task);
      return event::Exported{destination.path, plan.fileBytes};
    });
  };
  return state.submit(Kind::Other, state.deviceLane, std::move(work))->id;
}

RequestId Scheduler::onDevice(std::function<std::any(Quantizer&, Task&)> work) {
  State& state = *state_;
  auto wrapped = [&state, work = std::move(work)](Request& request, Task& task) {
    return state.withQuantizer(
        request, [&](Quantizer& quantizer) { return event::Done{work(quantizer, task)}; });
  };
  return state.submit(Kind::Background, state.deviceLane, std::move(wrapped))->id;
}

RequestId Scheduler::onHost(std::function<std::any(Task&)> work) {
  auto wrapped = [work = std::move(work)](Request&, Task& task) { return event::Done{work(task)}; };
  return state_->submit(Kind::Other, state_->fileLane, std::move(wrapped))->id;
}

void Scheduler::stop(RequestId request) {
  const std::lock_guard lock(state_->requestsMutex);
  const auto found = state_->requests.find(request);
  if (found != state_->requests.end()) state_->stop(*found->second);
}

}  // namespace quantscope
