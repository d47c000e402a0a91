#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "engine/analysis/quantizer.h"

namespace quantscope {

using RequestId = std::uint64_t;

/// Each queue has a thread, which runs its requests in order. An earlier queue gets the device
/// first: a request of a later one pauses after its current batch, and then goes on.
enum class Queue {
  Pages,       ///< What is needed for the next frame, and takes a moment on the CPU.
  Files,       ///< Other work without the device, such as opening and preparing.
  Analysis,    ///< The live analysis, and a change of device.
  Views,       ///< What a visible view waits for.
  SlowViews,   ///< The same where that takes long: remedies, and codes that return from the disk.
  Outputs,     ///< Exports and reports.
  Network,     ///< All that uses the window's Runner, which serves one request at a time.
  Background,  ///< Long measurements, such as a sweep.
  Publishing,  ///< A set of files, with a Runner of its own.
};

/// Owns the device and runs requests on threads of its own. No call waits for a request.
class Scheduler {
 public:
  /// Any may be null. Like `done`, they are called on any thread, and never after the destructor.
  struct Listener {
    std::function<void(Progress)> progressed;  ///< At most about 30 times a second.
    std::function<void()> stopped;
    std::function<void(const std::string& message)> failed;
  };

  /// `deviceChanged` hears of each device that comes into use, as the CPU does after a failing GPU.
  explicit Scheduler(std::function<void(const DeviceInfo&)> deviceChanged, DeviceSetup setup = {});
  ~Scheduler();

  /// `request` is a function of a Task, after a Quantizer if it needs the device. It ends in
  /// exactly one call: of `done` with what it returns, of `stopped`, or of `failed`.
  template <class Request, class Done>
  RequestId submit(Queue queue, Request request, Done done, Listener listener = {}) {
    constexpr bool kUsesDevice = !std::is_invocable_v<Request&, Task&>;
    auto run = [request = std::move(request), done = std::move(done)](
                   [[maybe_unused]] Quantizer* quantizer, Task& task) mutable {
      if constexpr (kUsesDevice) {
        done(request(*quantizer, task));
      } else {
        done(request(task));
      }
    };
    return enqueue(queue, kUsesDevice, std::move(run), std::move(listener));
  }

  /// A request for Queue::Analysis. Later ones run on this device or, if it fails, on the one
  /// before. Those that have begun stay on theirs.
  std::function<DeviceInfo(Task&)> deviceRequest(DeviceOptions options);

  /// A request that has not begun ends at once. Does nothing for one that has ended.
  void stop(RequestId request);

  bool isIdle() const;

 private:
  using Run = std::function<void(Quantizer*, Task&)>;
  RequestId enqueue(Queue queue, bool usesDevice, Run run, Listener listener);

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace quantscope
