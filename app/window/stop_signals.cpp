#include "app/window/stop_signals.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <QSocketNotifier>
#include <atomic>
#include <csignal>

namespace quantscope {
namespace {

constexpr int kStopSignals[] = {SIGINT, SIGTERM, SIGHUP};

std::atomic<int> wakeDescriptor = -1;
std::atomic<int> lastSignal = 0;

void noteSignal(int number) {
  lastSignal = number;
  ::eventfd_write(wakeDescriptor, 1);
}

/// One that is ignored stays so, as under nohup.
void handleStopSignals(void (*handler)(int)) {
  for (const int number : kStopSignals) {
    struct sigaction action = {};
    ::sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;
    action.sa_handler = handler;
    // A second Ctrl-C ends the program at once.
    action.sa_flags = SA_RESTART | (number == SIGINT ? static_cast<int>(SA_RESETHAND) : 0);
    ::sigaction(number, &action, nullptr);
  }
}

}  // namespace

StopSignals::StopSignals() {
  wakeDescriptor = ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  auto* notifier = new QSocketNotifier(wakeDescriptor, QSocketNotifier::Read, this);
  connect(notifier, &QSocketNotifier::activated, this, [this] {
    if (eventfd_t count = 0; ::eventfd_read(wakeDescriptor, &count) == 0) emit received(lastSignal);
  });
  handleStopSignals(noteSignal);
}

StopSignals::~StopSignals() {
  handleStopSignals(SIG_DFL);
  delete findChild<QSocketNotifier*>();
  ::close(wakeDescriptor.exchange(-1));
}

}  // namespace quantscope
