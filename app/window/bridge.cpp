#include "app/window/bridge.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace quantscope {
namespace {

bool isFinal(Bridge::Lane lane, const Event& event) {
  if (std::holds_alternative<event::DeviceReady>(event)) return lane == Bridge::Lane::Device;
  return !std::holds_alternative<event::Planned>(event) &&
         !std::holds_alternative<event::Results>(event) &&
         !std::holds_alternative<event::Progressed>(event);
}

}  // namespace

Bridge::Bridge(std::function<void(const DeviceInfo&)> onDevice)
    : onDevice_(std::move(onDevice)), scheduler_([this](RequestId request, Event event) {
        QMetaObject::invokeMethod(
            this,
            [this, request, shared = std::make_shared<Event>(std::move(event))] {
              deliver(request, *shared);
            },
            Qt::QueuedConnection);
      }) {}

void Bridge::follow(Lane lane, RequestId request, Handler handler) {
  if (lane != Lane::Pages && lane != Lane::Jobs) drop(lane);
  requests_.emplace(request, Request{lane, std::move(handler)});
}

bool Bridge::isBusy(Lane lane) const {
  return std::any_of(requests_.begin(), requests_.end(),
                     [lane](const auto& request) { return request.second.lane == lane; });
}

void Bridge::stop(Lane lane) {
  for (const auto& [id, request] : requests_) {
    if (request.lane == lane) scheduler_.stop(id);
  }
}

void Bridge::drop(Lane lane) {
  stop(lane);
  std::erase_if(requests_, [lane](const auto& request) { return request.second.lane == lane; });
}

void Bridge::drop(RequestId request) {
  scheduler_.stop(request);
  requests_.erase(request);
}

void Bridge::deliver(RequestId request, Event& event) {
  if (const auto* ready = std::get_if<event::DeviceReady>(&event)) onDevice_(ready->device);
  const auto found = requests_.find(request);
  if (found == requests_.end()) return;
  const Handler handler = found->second.handler;  // A copy, as it may drop its own request.
  if (isFinal(found->second.lane, event)) requests_.erase(found);
  handler(event);
}

}  // namespace quantscope
