#include "kernels/platform/resources.h"

#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <memory>

namespace quantscope {

std::optional<MemoryCap> memoryCap() {
  rlimit addresses{RLIM_INFINITY};
  rlimit data{RLIM_INFINITY};
  ::getrlimit(RLIMIT_AS, &addresses);
  ::getrlimit(RLIMIT_DATA, &data);
  const rlim_t lower = std::min(addresses.rlim_cur, data.rlim_cur);
  if (lower == RLIM_INFINITY) return std::nullopt;
  return MemoryCap{lower == addresses.rlim_cur ? 'v' : 'd', lower};
}

bool isMemoryShort(std::uint64_t bytes) {
  if (!memoryCap()) return false;
  void* trial = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (trial == MAP_FAILED) return true;
  ::munmap(trial, bytes);
  return false;
}

void returnFreeMemory() { ::malloc_trim(0); }

void onOneProcessor(const std::function<void()>& action) {
  cpu_set_t all;
  if (::sched_getaffinity(0, sizeof all, &all) != 0) return action();
  const auto restore = [](const cpu_set_t* set) { ::sched_setaffinity(0, sizeof *set, set); };
  const std::unique_ptr<const cpu_set_t, decltype(restore)> afterwards(&all, restore);
  cpu_set_t one{};
  CPU_SET(::sched_getcpu(), &one);
  ::sched_setaffinity(0, sizeof one, &one);
  action();
}

}  // namespace quantscope
