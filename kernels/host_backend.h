#pragma once

#include <cstring>
#include <new>

#include "kernels/backend.h"

namespace quantscope {

/// The memory of a back end that computes on the CPU.
class HostBackend : public Backend {
 public:
  std::int64_t freeDeviceMemory() const override { return 0; }

  Buffer tryAllocate(std::int64_t bytes) override {
    return owned(new (std::nothrow) std::byte[static_cast<std::size_t>(bytes)]);
  }

  Buffer allocateStaging(std::int64_t bytes) override {
    return owned(new std::byte[static_cast<std::size_t>(bytes)]);
  }

  void copy(void* to, const void* from, std::int64_t bytes) override {
    if (bytes > 0) std::memcpy(to, from, static_cast<std::size_t>(bytes));
  }

 private:
  static Buffer owned(std::byte* memory) { return {memory, std::default_delete<std::byte[]>()}; }
};

}  // namespace quantscope
