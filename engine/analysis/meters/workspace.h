#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/backend.h"

namespace quantscope {

/// Every matrix starts at a multiple of this many bytes, as tensor cores prefer.
constexpr std::int64_t kMatrixAlignment = 256;

/// Memory of a back end's device. Throws DeviceError where it has too little.
inline Buffer allocateOn(Backend& backend, std::int64_t bytes) {
  Buffer memory = backend.tryAllocate(bytes);
  if (!memory) throw DeviceError("too little memory is free to measure with calibration");
  return memory;
}

/// Such memory, kept between calls.
class Workspace {
 public:
  explicit Workspace(Backend& backend) : backend_(backend) {}

  /// Growing loses the content.
  std::byte* hold(std::int64_t bytes) {
    if (bytes > size_) {
      size_ = 0;
      memory_.reset();
      memory_ = allocateOn(backend_, bytes);
      size_ = bytes;
    }
    return memory_.get();
  }

 private:
  Backend& backend_;
  Buffer memory_;
  std::int64_t size_ = 0;
};

}  // namespace quantscope
