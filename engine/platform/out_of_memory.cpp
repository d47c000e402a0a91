#include "engine/platform/out_of_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <new>
#include <string_view>
#include <system_error>

#include "engine/platform/partial_output.h"
#include "kernels/platform/resources.h"

namespace quantscope {
namespace {

using Line = std::array<char, 160>;

/// All that is needed once nothing can be allocated.
struct LastResort {
  static constexpr std::size_t kReserveBytes = std::size_t{1} << 21;

  Line message;
  void* reserve;  ///< Given up so that files can be removed.
  std::terminate_handler otherwise;
  std::array<char, std::size_t{1} << 17> stack;  ///< The usual one may be unable to grow.
} lastResort;

Line capNote() {
  Line note{};
  if (const std::optional<MemoryCap> cap = memoryCap()) {
    std::snprintf(note.data(), note.size(), "; ulimit -%c caps the memory at %ju MiB", cap->option,
                  std::uintmax_t{cap->bytes >> 20});
  }
  return note;
}

[[noreturn]] void endWithoutMemory() {
  if (lastResort.reserve != nullptr) ::munmap(lastResort.reserve, LastResort::kReserveBytes);
  abandonPartials();
  const char* message = lastResort.message.data();
  [[maybe_unused]] const auto written = ::write(STDERR_FILENO, message, std::strlen(message));
  ::_exit(1);
}

void onTerminate() {
  if (isMemoryShort()) endWithoutMemory();
  try {
    if (const std::exception_ptr thrown = std::current_exception()) std::rethrow_exception(thrown);
  } catch (const std::exception& error) {
    if (isOutOfMemory(error)) endWithoutMemory();
  } catch (...) {
    lastResort.otherwise();
  }
  lastResort.otherwise();
}

void onCrash(int number) {
  if (isMemoryShort()) endWithoutMemory();
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

bool isOutOfMemory(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return true;
  if (!memoryCap()) return false;
  if (const auto* ofSystem = dynamic_cast<const std::system_error*>(&error)) {
    return ofSystem->code() == std::errc::not_enough_memory ||
           ofSystem->code() == std::errc::resource_unavailable_try_again;
  }
  return std::string_view(error.what()).starts_with("pthread_create");  // From oneTBB.
}

std::string memoryCapNote() { return capNote().data(); }

void endCleanlyWithoutMemory(const char* program) noexcept {
  std::snprintf(lastResort.message.data(), lastResort.message.size(),
                "%.40s: there is not enough memory%.80s\n", program, capNote().data());
  lastResort.otherwise = std::set_terminate(onTerminate);
  if (!memoryCap()) return;

  void* reserve = ::mmap(nullptr, LastResort::kReserveBytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (reserve == MAP_FAILED) endWithoutMemory();
  lastResort.reserve = reserve;
  const stack_t stack{.ss_sp = lastResort.stack.data(), .ss_size = lastResort.stack.size()};
  ::sigaltstack(&stack, nullptr);
  struct sigaction action = {};
  action.sa_handler = onCrash;
  action.sa_flags = SA_ONSTACK;
  for (const int number : {SIGABRT, SIGBUS, SIGSEGV}) ::sigaction(number, &action, nullptr);
}

}  // namespace quantscope
