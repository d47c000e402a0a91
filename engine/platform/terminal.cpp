#include "engine/platform/terminal.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "engine/errors.h"
#include "engine/platform/environment.h"
#include "engine/platform/signals.h"

namespace quantscope {

bool writeStandardOutput(std::string_view text) {
  while (!text.empty()) {
    if (stopSignal() != 0) throw Cancelled();
    const ssize_t written = ::write(STDOUT_FILENO, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EPIPE) {
      return false;
    } else if (errno == EAGAIN) {
      pollfd output{STDOUT_FILENO, POLLOUT, 0};
      ::poll(&output, 1, -1);
    } else if (errno != EINTR) {
      throw FileError("standard output", systemMessage());
    }
  }
  return true;
}

int terminalColumns() {
  if (::isatty(STDERR_FILENO) != 1 || environment("TERM") == "dumb") return 0;
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace quantscope
