#include "engine/platform/signals.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>

#include "engine/platform/partial_output.h"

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

void endByStopSignal() {
  const int number = lastSignal;
  std::signal(number, SIG_DFL);
  sigset_t only;
  ::sigemptyset(&only);
  ::sigaddset(&only, number);
  ::pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(number);
  std::_Exit(128 + number);  // The first process of a container outlives its own signal.
}

StopDeadline::StopDeadline(std::chrono::milliseconds grace, std::function<void()> lastWords)
    : signalled_(::eventfd(0, EFD_CLOEXEC)), ended_(::eventfd(0, EFD_CLOEXEC)) {
  if (!signalled_ || !ended_) return;
  eventDescriptor = signalled_.get();
  watcher_ = std::thread([this, grace, finish = std::move(lastWords)] {
    // Signals are for the threads whose system calls they should interrupt.
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
    std::array<pollfd, 2> events{{{ended_.get(), POLLIN}, {signalled_.get(), POLLIN}}};
    if (lastSignal == 0) ::poll(events.data(), 2, -1);
    if (lastSignal == 0 || ::poll(events.data(), 1, static_cast<int>(grace.count())) != 0) return;
    abandonPartials();
    finish();
    endByStopSignal();
  });
}

StopDeadline::~StopDeadline() {
  eventDescriptor = -1;
  ::eventfd_write(ended_.get(), 1);
  if (watcher_.joinable()) watcher_.join();
}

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
