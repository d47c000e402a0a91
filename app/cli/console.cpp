#include "app/cli/console.h"

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <string>
#include <system_error>
#include <utility>

#include "engine/errors.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

constexpr std::size_t kBufferBytes = 1 << 16;

std::string pending;
std::atomic<int> receivedSignal = 0;

}  // namespace

void print(std::string_view text) {
  pending += text;
  if (pending.size() >= kBufferBytes) flushOutput();
}

void flushOutput() {
  const std::string text = std::exchange(pending, {});
  for (std::string_view rest = text; !rest.empty();) {
    if (stopSignal() != 0) throw Cancelled();
    const ssize_t written = write(STDOUT_FILENO, rest.data(), rest.size());
    if (written >= 0) {
      rest.remove_prefix(written);
    } else if (errno == EPIPE) {
      throw OutputClosed();
    } else if (errno == EAGAIN) {
      pollfd output{STDOUT_FILENO, POLLOUT, 0};
      poll(&output, 1, -1);
    } else if (errno != EINTR) {
      throw FileError("standard output", std::generic_category().message(errno));
    }
  }
}

void report(std::string_view message) {
  std::fputs(("quantscope-cli: " + printable(message) + "\n").c_str(), stderr);
}

void catchSignals() {
  // As errors of `write`, these can be explained and cleaned up after.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);

  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action = {};
    sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;  // As under nohup.
    action.sa_handler = [](int received) { receivedSignal = received; };
    action.sa_flags = number == SIGINT ? static_cast<int>(SA_RESETHAND) : 0;
    sigaction(number, &action, nullptr);
  }
}

int stopSignal() { return receivedSignal; }

}  // namespace quantscope::cli
