#pragma once

#include <any>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/analysis/quantizer.h"
#include "engine/export/export.h"

namespace quantscope {

/// Rises with every request. Each event names the request that it answers.
using RequestId = std::uint64_t;

namespace event {

/// Ends useDevice. It also comes in the course of another request, if that one starts the default
/// device or moves from a failing GPU to the CPU.
struct DeviceReady {
  DeviceInfo device;
};
struct Opened {
  ModelPointer model;
};
/// Comes first, from the headers alone: the scheme and size of every tensor.
struct Planned {
  std::vector<Assignment> assignments;
  std::int64_t originalBytes = 0;
  std::int64_t bytes = 0;
};
struct Results {
  std::vector<ResultPointer> results;
};
struct Analyzed {
  Totals totals;
};
struct Bytes {
  BytePage page;
};
struct Readings {
  WeightPage page;
};
struct ExportSized {
  ExportPlan plan;
};
struct Exported {
  std::filesystem::path path;
  std::int64_t bytes = 0;
};
struct Done {
  std::any outcome;
};
/// At most about 30 a second.
struct Progressed {
  Progress progress;
};
struct Stopped {};
struct Failed {
  std::string message;
};

}  // namespace event

using Event =
    std::variant<event::DeviceReady, event::Opened, event::Planned, event::Results, event::Analyzed,
                 event::Bytes, event::Readings, event::ExportSized, event::Exported, event::Done,
                 event::Progressed, event::Stopped, event::Failed>;

/// Owns the device and does all reading and computing on threads of its own. No call blocks.
///
/// Bytes and readings go before other work, also during an analysis or an export, and the tensor in
/// focus before other tensors. A newer open, analysis or export sizing stops the older of its kind.
/// Every request ends in exactly one of: its final event, Stopped or Failed.
class Scheduler {
 public:
  /// Called on the scheduler's threads, one call at a time, and never after the destructor returns.
  using Listener = std::function<void(RequestId, Event)>;

  explicit Scheduler(Listener listener, DeviceSetup setup = {});
  ~Scheduler();

  /// Ends in DeviceReady. Later requests run on this device; after Failed, on the one before.
  RequestId useDevice(DeviceOptions options);

  /// Ends in Opened. An empty path opens the sample.
  RequestId open(std::filesystem::path path);

  /// Sends Planned, then Results piece by piece, and ends in Analyzed.
  RequestId analyze(ModelPointer model, Recipe recipe, std::optional<std::size_t> focus);

  /// Moves a tensor to the front of the running analysis.
  void focus(std::size_t tensor);

  /// Ends in Bytes. `result` is of a quantized tensor; the range is cut to the plane.
  RequestId bytes(ModelPointer model, ResultPointer result, int plane, Range range);

  /// Ends in Readings.
  RequestId readings(ModelPointer model, ResultPointer result, Range weights);

  /// Ends in ExportSized.
  RequestId sizeExport(ModelPointer model, Recipe recipe, std::string format);

  /// Ends in Exported.
  RequestId exportModel(ModelPointer model, Recipe recipe, Destination destination);

  /// Any other work. It ends in Done, with what `work` returns. Work on the device waits for the
  /// requests before it, but makes way for an analysis, an export or a change of device and then
  /// starts anew, so it must be repeatable.
  RequestId onDevice(std::function<std::any(Quantizer&, Task&)> work);
  RequestId onHost(std::function<std::any(Task&)> work);

  /// Does nothing for a request that has ended.
  void stop(RequestId request);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace quantscope
