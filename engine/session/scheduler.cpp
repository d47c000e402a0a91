#include "engine/session/scheduler.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <new>
#include <thread>
#include "engine/platform/out_of_memory.h"
#include "kernels/platform/stop_point.h"

namespace quantscope {

struct Scheduler::State {
  struct Entry {
    RequestId id = 0;
    bool usesDevice = false;
    bool claimsDevice = false;  ///< A change of device does too, without using the old one.
    Run run;
    Listener listener;
    std::stop_source stop;
    bool begun = false;
  };

  struct Worker {
    std::list<Entry> queue;  ///< A request stays in front until it has ended.
    std::condition_variable changed;
    std::thread thread;
  };

  /// One request's access to the device.
  class Access final : public DeviceLock {
   public:
    Access(State& state, const Worker& worker, std::stop_token stop = {})
        : state_(state), worker_(worker), stop_(std::move(stop)) {}

    void lock() override {
      std::unique_lock held(state_.mutex);
      state_.deviceMayBeFree.wait(held, [this] {
        return stop_.stop_requested() || (!state_.deviceInUse && !state_.isOutranked(worker_));
      });
      if (stop_.stop_requested()) throw Cancelled();
      state_.deviceInUse = true;
    }

    void unlock() override {
      state_.announceDevice();
      const std::lock_guard held(state_.mutex);
      state_.deviceInUse = false;
      state_.deviceMayBeFree.notify_all();
    }

    bool isWanted() const override {
      const std::lock_guard held(state_.mutex);
      return state_.isOutranked(worker_);
    }

   private:
    State& state_;
    const Worker& worker_;
    std::stop_token stop_;
  };

  Worker& workerOf(Queue queue) { return workers[static_cast<std::size_t>(queue)]; }

  /// Needs `mutex`. It holds for the whole of a request, not only during its calls, so that one of
  /// many short calls does not wait for a batch of other work after each.
  bool isOutranked(const Worker& worker) const {
    return std::any_of(workers.data(), &worker, [](const Worker& earlier) {
      return !earlier.queue.empty() && earlier.queue.front().claimsDevice;
    });
  }

  void work(Worker& worker) {
    const auto isCalled = [&] { return closing || !worker.queue.empty(); };
    while (true) {
      std::list<Entry> ended;  // Destroyed without the lock, as it may close a model.
      std::unique_lock held(mutex);
      if (&worker != &workerOf(Queue::Analysis)) {
        worker.changed.wait(held, isCalled);
      } else if (!worker.changed.wait_for(held, std::chrono::seconds(1), isCalled)) {
        held.unlock();
        releaseClosedModels(worker);
        continue;
      }
      if (worker.queue.empty()) return;
      Entry& entry = worker.queue.front();
      entry.begun = true;
      held.unlock();
      run(entry, worker);
      held.lock();
      ended.splice(ended.end(), worker.queue, worker.queue.begin());
      deviceMayBeFree.notify_all();
    }
  }

  void run(const Entry& entry, const Worker& worker) try {
    using Clock = std::chrono::steady_clock;
    constexpr auto kProgressInterval = std::chrono::milliseconds(33);
    auto reported = Clock::now();
    Task task(entry.stop.get_token(), [&](Progress progress) {
      if (progress.total == 0 || Clock::now() - reported < kProgressInterval) return;
      reported = Clock::now();
      if (entry.listener.progressed) entry.listener.progressed(progress);
    });
    task.advance(0);
    const StopScope stops([&] {
      if (entry.stop.stop_requested()) throw Cancelled();
    });
    if (!entry.usesDevice) return entry.run(nullptr, task);
    Access access(*this, worker, entry.stop.get_token());
    Quantizer shared = quantizerWith(access);
    entry.run(&shared, task);
  } catch (const Cancelled&) {
    if (entry.listener.stopped) entry.listener.stopped();
  } catch (const std::exception& error) {
    if (!entry.listener.failed) return;
    entry.listener.failed(
        isOutOfMemory(error) ? "There is not enough memory" + memoryCapNote() + "." : error.what());
  }

  Quantizer quantizerWith(Access& access) {
    const std::lock_guard held(access);
    if (!quantizer) quantizer = std::make_unique<Quantizer>(DeviceOptions(), setup);
    return {*quantizer, access};
  }

  void releaseClosedModels(const Worker& worker) {
    Access access(*this, worker);
    const std::lock_guard held(access);
    if (quantizer) quantizer->releaseClosedModels();
  }

  void close() {
    {
      const std::lock_guard held(mutex);
      closing = true;
      for (Worker& worker : workers) {
        for (Entry& entry : worker.queue) entry.stop.request_stop();
        worker.changed.notify_one();
      }
      deviceMayBeFree.notify_all();
    }
    for (Worker& worker : workers) {
      if (worker.thread.joinable()) worker.thread.join();
    }
  }

  void announceDevice() {
    if (!quantizer) return;
    const DeviceInfo device = quantizer->device();
    if (std::exchange(announcedBackend, device.backend) != device.backend) deviceChanged(device);
  }

  std::function<void(const DeviceInfo&)> deviceChanged;
  DeviceSetup setup;

  // An Access guards these two, and the mutex those that follow.
  std::unique_ptr<Quantizer> quantizer;
  std::string announcedBackend;

  std::mutex mutex;
  std::condition_variable deviceMayBeFree;
  bool deviceInUse = false;
  bool closing = false;
  RequestId lastId = 0;
  std::array<Worker, static_cast<std::size_t>(Queue::Publishing) + 1> workers;
};

Scheduler::Scheduler(std::function<void(const DeviceInfo&)> deviceChanged, DeviceSetup setup)
    : state_(std::make_unique<State>()) {
  state_->deviceChanged = std::move(deviceChanged);
  state_->setup = std::move(setup);
  try {
    for (State::Worker& worker : state_->workers) {
      worker.thread = std::thread(&State::work, state_.get(), std::ref(worker));
    }
  } catch (...) {
    state_->close();  // Under a cap on memory, only some may have started.
    throw;
  }
}

Scheduler::~Scheduler() { state_->close(); }

RequestId Scheduler::enqueue(Queue queue, bool usesDevice, Run run, Listener listener) {
  const std::lock_guard held(state_->mutex);
  State::Worker& worker = state_->workerOf(queue);
  worker.queue.push_back({++state_->lastId, usesDevice, usesDevice || queue == Queue::Analysis,
                          std::move(run), std::move(listener)});
  worker.changed.notify_one();
  return state_->lastId;
}

std::function<DeviceInfo(Task&)> Scheduler::deviceRequest(DeviceOptions options) {
  return [&state = *state_, options](Task& task) {
    State::Access access(state, state.workerOf(Queue::Analysis));
    const std::lock_guard held(access);
    auto quantizer = std::make_unique<Quantizer>(options, state.setup);
    task.advance(0);
    state.quantizer = std::move(quantizer);
    state.announcedBackend.clear();
    return state.quantizer->device();
  };
}

void Scheduler::stop(RequestId request) {
  std::list<State::Entry> withdrawn;
  {
    const std::lock_guard held(state_->mutex);
    for (State::Worker& worker : state_->workers) {
      const auto entry = std::ranges::find(worker.queue, request, &State::Entry::id);
      if (entry == worker.queue.end()) continue;
      entry->stop.request_stop();
      if (!entry->begun) withdrawn.splice(withdrawn.end(), worker.queue, entry);
    }
    state_->deviceMayBeFree.notify_all();
  }
  if (!withdrawn.empty() && withdrawn.front().listener.stopped)
    withdrawn.front().listener.stopped();
}

bool Scheduler::isIdle() const {
  const std::lock_guard held(state_->mutex);
  return std::ranges::all_of(state_->workers,
                             [](const State::Worker& worker) { return worker.queue.empty(); });
}

}  // namespace quantscope
