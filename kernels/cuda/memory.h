#pragma once

#include <cuda_runtime_api.h>

#include <map>
#include <vector>

#include "kernels/copy_queue.h"
#include "kernels/platform/buffer.h"
#include "kernels/platform/device_error.h"
#include "kernels/range.h"

namespace quantscope::cuda {

/// Throws DeviceError.
void check(cudaError_t status);

bool isOnDevice(const void* pointer);

using Stream = std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)>;
Stream makeStream();

std::unique_ptr<CopyQueue> makeStreamQueue();

/// Null where the device has too little.
Buffer tryAllocateOnDevice(std::int64_t bytes);
Buffer allocateOnDevice(std::int64_t bytes);
Buffer allocatePinned(std::int64_t bytes);

/// Memory that is kept between calls and grows with them, as allocating costs more than most
/// kernels.
class Scratch {
 public:
  explicit Scratch(Buffer (*allocate)(std::int64_t)) : allocate_(allocate) {}

  /// Growing loses the content.
  template <typename T>
  T* hold(std::size_t count) {
    grow(static_cast<std::int64_t>(count * sizeof(T)));
    return reinterpret_cast<T*>(memory_.get());
  }

  std::int64_t size() const { return size_; }

 private:
  void grow(std::int64_t bytes);

  Buffer (*allocate_)(std::int64_t);
  Buffer memory_;
  std::int64_t size_ = 0;
};

/// Holds copies of the host memory of some jobs on the device, for the length of one launch.
class DeviceStaging {
 public:
  explicit DeviceStaging(cudaStream_t stream) : stream_(stream) {}

  /// These return a pointer of the device as it is.
  const void* input(const void* data, std::int64_t bytes);
  void* output(void* data, std::int64_t bytes);

  /// Memory on the device that is no copy.
  std::byte* room(std::int64_t bytes);

  /// Has `fetch` write `content` to device memory that no kernel touches, so that none waits for
  /// it.
  void fillLater(void* device, std::vector<std::byte> content);

  /// How much is staged.
  std::int64_t bytes() const { return bytes_; }

  /// Queues the outputs' way back.
  void fetch();

  /// Drops the copies, once the stream is idle.
  void clear();

 private:
  struct Output {
    void* host;
    const void* device;
    std::int64_t bytes;
  };

  cudaStream_t stream_;
  std::vector<Buffer> slabs_;  ///< Only the last outlives a launch.
  std::int64_t slabSize_ = 0;
  std::int64_t slabUsed_ = 0;
  std::int64_t bytes_ = 0;
  std::vector<Output> outputs_;
  std::vector<std::pair<void*, std::vector<std::byte>>> fills_;
  std::map<std::pair<const void*, std::int64_t>, const void*> inputs_;  ///< Jobs may share theirs.
};

}  // namespace quantscope::cuda
