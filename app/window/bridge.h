#pragma once

#include <QObject>
#include <functional>
#include <map>
#include <utility>

#include "engine/session/scheduler.h"

namespace quantscope {

/// The window's one link to the Scheduler. It brings events to the GUI thread and drops those of
/// requests that are no longer wanted.
class Bridge : public QObject {
 public:
  /// A request replaces the one before it in its lane. Only Pages and Jobs hold several.
  enum class Lane { Device, Open, Analysis, Pages, ExportSize, Export, Jobs };
  using Handler = std::function<void(Event&)>;

  /// `onDevice` hears of every change of device, as when the GPU fails in the middle of any work.
  explicit Bridge(std::function<void(const DeviceInfo&)> onDevice);

  Scheduler& scheduler() { return scheduler_; }

  /// Sends the events of a request just made to `handler`.
  void follow(Lane lane, RequestId request, Handler handler);
  bool isBusy(Lane lane) const;

  /// Asks the lane's work to end. Its handler still hears how it did.
  void stop(Lane lane);

  /// Stops the lane's work, and hears no more of it.
  void drop(Lane lane);
  void drop(RequestId request);

 private:
  struct Request {
    Lane lane;
    Handler handler;
  };

  void deliver(RequestId request, Event& event);

  std::function<void(const DeviceInfo&)> onDevice_;
  std::map<RequestId, Request> requests_;
  Scheduler scheduler_;  ///< Last, so that its threads end before the rest goes.
};

/// Joins lambdas into one visitor, which ignores the events that none of them takes.
template <typename... Cases>
Bridge::Handler onEvents(Cases... cases) {
  struct Visitor : Cases... {
    using Cases::operator()...;
  };
  return [visitor = Visitor{std::move(cases)...}](Event& arrived) {
    std::visit(
        [&](auto& event) {
          if constexpr (std::is_invocable_v<const Visitor&, decltype(event)>) visitor(event);
        },
        arrived);
  };
}

}  // namespace quantscope
