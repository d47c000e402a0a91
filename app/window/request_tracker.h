#pragma once

#include <QObject>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "engine/session/scheduler.h"

namespace quantscope {

/// Gives requests to the Scheduler, which it must not outlive, and brings their results to the GUI
/// thread. Nothing more is heard of a request once it is dropped, as it is by the tracker's end.
class RequestTracker : public QObject {
  Q_OBJECT

 public:
  explicit RequestTracker(Scheduler& scheduler, QObject* parent = nullptr)
      : QObject(parent), scheduler_(scheduler) {}
  ~RequestTracker() override { forget(); }

  /// Drops the requests before. `request` captures only values, and `done` gets what it returns.
  template <class Request, class Done>
  void start(Queue queue, Request request, Done done) {
    forget();
    add(queue, std::move(request), std::move(done));
  }

  /// The same beside the requests before.
  template <class Request, class Done>
  void add(Queue queue, Request request, Done done) {
    submit(std::make_shared<RequestId>(), queue, std::move(request), std::move(done));
  }

  /// As `start`, for a request that also takes a function to send each `Partial` result to.
  template <class Partial, class Request, class Done, class Receiver>
  void startWithPartials(Queue queue, Request request, Done done, Receiver receiver) {
    forget();
    const Ticket ticket = std::make_shared<RequestId>();
    const auto send = [receiver = std::move(receiver),
                       weak = std::weak_ptr(ticket)](Partial partial) {
      post(weak, [receiver, partial = std::move(partial)] { receiver(partial); });
    };
    submit(
        ticket, queue,
        [request = std::move(request), send](Quantizer& quantizer, Task& task) {
          return request(quantizer, task, send);
        },
        std::move(done));
  }

  /// Asks the requests to end. Unlike dropped ones, they still tell how they did.
  void stop();
  void drop();
  bool isBusy() const { return !tickets_.empty(); }

  /// Whether a request has been made since the last `drop`. It may have ended.
  bool isStarted() const { return started_; }

 signals:
  void busyChanged();
  void progressed(quantscope::Progress progress);
  void stopped();
  void failed(const QString& message);

 private:
  /// Only the tracker holds it, for as long as it wants to hear of that request.
  using Ticket = std::shared_ptr<RequestId>;
  using WeakTicket = std::weak_ptr<RequestId>;

  /// Calls `deliver` on the GUI thread, unless the ticket is gone by then.
  static void post(const WeakTicket& ticket, std::function<void()> deliver);

  template <class Request, class Done>
  void submit(const Ticket& ticket, Queue queue, Request request, Done done) {
    const auto send = [this, done = std::move(done), weak = WeakTicket(ticket)](auto result) {
      post(weak, [this, done, weak, result = std::move(result)]() mutable {
        finish(weak);
        done(std::move(result));
      });
    };
    *ticket = scheduler_.submit(queue, std::move(request), send, listenerFor(ticket));
    tickets_.push_back(ticket);
    started_ = true;
    emit busyChanged();
  }

  Scheduler::Listener listenerFor(const WeakTicket& ticket);
  void finish(const WeakTicket& ticket);
  void forget();

  Scheduler& scheduler_;
  std::vector<Ticket> tickets_;
  bool started_ = false;
};

}  // namespace quantscope
