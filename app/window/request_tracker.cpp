#include "app/window/request_tracker.h"

#include <QCoreApplication>
#include <string>

#include "widgets/common/wording.h"

namespace quantscope {

void RequestTracker::stop() {
  for (const Ticket& ticket : tickets_) scheduler_.stop(*ticket);
}

void RequestTracker::drop() {
  const bool wasBusy = isBusy();
  forget();
  if (wasBusy) emit busyChanged();
}

void RequestTracker::post(const WeakTicket& ticket, std::function<void()> deliver) {
  QMetaObject::invokeMethod(
      QCoreApplication::instance(),
      [ticket, deliver = std::move(deliver)] {
        if (!ticket.expired()) deliver();
      },
      Qt::QueuedConnection);
}

Scheduler::Listener RequestTracker::listenerFor(const WeakTicket& ticket) {
  const auto end = [this, ticket](const auto& announce) {
    post(ticket, [this, ticket, announce] {
      finish(ticket);
      announce();
    });
  };
  return {
      [this, ticket](Progress now) { post(ticket, [this, now] { emit progressed(now); }); },
      [this, end] { end([this] { emit stopped(); }); },
      [this, end](const std::string& why) { end([this, why] { emit failed(toQString(why)); }); }};
}

void RequestTracker::finish(const WeakTicket& ticket) {
  std::erase(tickets_, ticket.lock());
  emit busyChanged();
}

void RequestTracker::forget() {
  stop();
  tickets_.clear();
  started_ = false;
}

}  // namespace quantscope
