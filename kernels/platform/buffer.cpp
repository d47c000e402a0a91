#include "kernels/platform/buffer.h"

#include <sys/mman.h>

namespace quantscope {

Buffer tryMapHugePages(std::size_t bytes) {
  const std::size_t size = bytes + kHugePage;
  void* mapped = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  void* aligned = mapped;
  std::size_t room = size;
  Buffer memory(static_cast<std::byte*>(std::align(kHugePage, bytes, aligned, room)),
                [=](std::byte*) { ::munmap(mapped, size); });
  // After a fork, a write would give this process new pages, and a GPU would keep the old ones.
  if (::madvise(mapped, size, MADV_DONTFORK) != 0) return nullptr;
  ::madvise(mapped, size, MADV_HUGEPAGE);
  return memory;
}

}  // namespace quantscope
