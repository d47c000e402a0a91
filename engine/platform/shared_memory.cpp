#include "engine/platform/shared_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <system_error>

namespace quantscope {
namespace {

[[noreturn]] void failToShare() {
  throw std::system_error(errno, std::generic_category(), "cannot share memory with the runner");
}

}  // namespace

Descriptor memoryFile(std::string_view content) {
  Descriptor file(::memfd_create("quantscope", MFD_CLOEXEC));
  if (!file || !writeAt(file, 0, std::as_bytes(std::span(content)))) failToShare();
  return file;
}

SharedMemory::SharedMemory(std::int64_t size) {
  if (::ftruncate(file_.get(), size) != 0) failToShare();
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  if (start == MAP_FAILED) failToShare();
  bytes_ = {static_cast<std::byte*>(start), static_cast<std::size_t>(size)};
}

SharedMemory::~SharedMemory() { ::munmap(bytes_.data(), bytes_.size()); }

}  // namespace quantscope
