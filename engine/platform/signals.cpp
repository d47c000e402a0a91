#include "engine/platform/signals.h"

#include <sys/eventfd.h>

#include <atomic>
#include <csignal>

namespace quantscope {
namespace {

std::atomic<int> lastSignal = 0;
std::atomic<int> eventDescriptor = -1;

void noteSignal(int number) {
  lastSignal = number;
  if (const int event = eventDescriptor; event >= 0) ::eventfd_write(event, 1);
}

void handleStopSignals(void (*handler)(int), int flags) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action = {};
    ::sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;
    action.sa_handler = handler;
    action.sa_flags = flags | (number == SIGINT ? static_cast<int>(SA_RESETHAND) : 0);
    ::sigaction(number, &action, nullptr);
  }
}

}  // namespace

void catchSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  handleStopSignals(noteSignal, 0);
}

int stopSignal() { return lastSignal; }

StopEvent::StopEvent() : event_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  eventDescriptor = event_.get();
  handleStopSignals(noteSignal, SA_RESTART);
}

StopEvent::~StopEvent() {
  handleStopSignals(SIG_DFL, 0);
  eventDescriptor = -1;
}

bool StopEvent::take() const {
  eventfd_t count = 0;
  return ::eventfd_read(event_.get(), &count) == 0;
}

}  // namespace quantscope
