#pragma once

#include <QObject>
#include <any>
#include <optional>
#include <type_traits>
#include <utility>

#include "app/window/bridge.h"

namespace quantscope {

/// One piece of work at a time, off the GUI thread. Starting another, or the end of the Job, drops
/// it. It must not outlive the bridge.
class Job : public QObject {
  Q_OBJECT

 public:
  explicit Job(Bridge& bridge, QObject* parent = nullptr) : QObject(parent), bridge_(bridge) {}
  ~Job() override;

  /// `work` takes a Task, after a Quantizer if it needs the device, and captures only values.
  /// `done` gets what it returns, on the GUI thread.
  template <typename Work, typename Done>
  void start(Work work, Done done) {
    if constexpr (std::is_invocable_v<Work&, Task&>) {
      follow(bridge_.scheduler().onHost(std::move(work)),
             unwrapping<std::invoke_result_t<Work&, Task&>>(std::move(done)));
    } else {
      follow(bridge_.scheduler().onDevice(std::move(work)),
             unwrapping<std::invoke_result_t<Work&, Quantizer&, Task&>>(std::move(done)));
    }
  }

  void drop();
  bool isBusy() const { return request_.has_value(); }

 signals:
  void busyChanged();
  void progressed(quantscope::Progress progress);
  void failed(const QString& message);

 private:
  using Receiver = std::function<void(std::any&)>;

  template <typename Outcome, typename Done>
  static Receiver unwrapping(Done done) {
    return [done = std::move(done)](std::any& outcome) {
      done(std::any_cast<Outcome>(std::move(outcome)));
    };
  }

  void follow(RequestId request, const Receiver& receiver);

  Bridge& bridge_;
  std::optional<RequestId> request_;
};

}  // namespace quantscope
