#include "engine/platform/trial_run.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <new>
#include <thread>

#include "kernels/platform/resources.h"
#include "kernels/platform/stop_point.h"

namespace quantscope {
namespace {

constexpr int kTrialLacksMemory = 12;

[[noreturn]] void runAndExit(const std::function<void()>& action) try {
  constexpr rlimit kSeconds{120, 121};
  ::setrlimit(RLIMIT_CPU, &kSeconds);
  ::prctl(PR_SET_DUMPABLE, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::close(STDERR_FILENO);  // The caller explains a crash better than the C library does.
  // The program's own handlers would remove the original's partial outputs.
  std::set_terminate(std::abort);
  struct sigaction crash = {};
  crash.sa_handler = [](int) { ::_exit(isMemoryShort() ? kTrialLacksMemory : 1); };
  crash.sa_flags = SA_ONSTACK;
  for (const int number : {SIGABRT, SIGBUS, SIGSEGV}) ::sigaction(number, &crash, nullptr);
  action();
  ::_exit(0);
} catch (...) {
  ::_exit(0);
}

/// Its status, or zero if that is not to be had.
int awaitTrial(pid_t child) try {
  int status = 0;
  while (::waitpid(child, &status, WNOHANG) == 0) {
    stopPoint();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return status;
} catch (...) {
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  throw;
}

}  // namespace

bool crashesInTrial(const std::function<void()>& action) {
  const pid_t child = ::fork();
  if (child == 0) runAndExit(action);
  if (child < 0) return false;
  const int status = awaitTrial(child);
  if (!WIFEXITED(status)) return WTERMSIG(status) != SIGINT && WTERMSIG(status) != SIGTERM;
  if (WEXITSTATUS(status) == kTrialLacksMemory) throw std::bad_alloc();
  return WEXITSTATUS(status) != 0;
}

}  // namespace quantscope
