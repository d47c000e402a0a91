#include "engine/platform/trial_run.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

namespace quantscope {
namespace {

[[noreturn]] void runAndExit(const std::function<void()>& action) try {
  constexpr rlimit kSeconds{120, 121};
  ::setrlimit(RLIMIT_CPU, &kSeconds);
  ::prctl(PR_SET_DUMPABLE, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::close(STDERR_FILENO);  // The caller explains a crash better than the C library does.
  action();
  ::_exit(0);
} catch (...) {
  ::_exit(0);
}

}  // namespace

bool crashesInTrial(const std::function<void()>& action) {
  const pid_t child = ::fork();
  if (child == 0) runAndExit(action);
  if (child < 0) return false;
  int status = 0;
  while (::waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return false;
  }
  if (WIFEXITED(status)) return WEXITSTATUS(status) != 0;  // As a sanitizer ends a program.
  return WTERMSIG(status) != SIGINT && WTERMSIG(status) != SIGTERM;
}

}  // namespace quantscope
