#include "kernels/cuda/memory.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <utility>

namespace quantscope::cuda {
namespace {

constexpr std::int64_t kAlignment = 256;

std::size_t atLeastOne(std::int64_t bytes) {
  return static_cast<std::size_t>(std::max<std::int64_t>(bytes, 1));
}

/// The device memory that was allocated here. The driver knows it too, but answers under one lock,
/// and a model may have tens of thousands of tensors to ask about.
class OwnAllocations {
 public:
  void add(const void* begin, std::int64_t bytes) {
    const std::unique_lock lock(mutex_);
    ends_[begin] = static_cast<const std::byte*>(begin) + bytes;
  }

  void remove(const void* begin) {
    const std::unique_lock lock(mutex_);
    ends_.erase(begin);
  }

  bool holds(const void* pointer) {
    const std::shared_lock lock(mutex_);
    const auto after = ends_.upper_bound(pointer);
    return after != ends_.begin() && std::less()(pointer, std::prev(after)->second);
  }

 private:
  std::shared_mutex mutex_;
  std::map<const void*, const void*> ends_;
};

/// Buffers share it, since a static one may outlive this function's own.
const std::shared_ptr<OwnAllocations>& ownAllocations() {
  static const auto kAllocations = std::make_shared<OwnAllocations>();
  return kAllocations;
}

/// Pinning takes its time by the page. Null where this is not worth it, or not possible.
Buffer tryPinningHugePages(std::size_t bytes) {
  int sameAddress = 0;
  cudaDeviceGetAttribute(&sameAddress, cudaDevAttrCanUseHostPointerForRegisteredMem, 0);
  if (bytes < 2 * kHugePage || sameAddress == 0) return nullptr;
  const std::size_t pages = (bytes + kHugePage - 1) / kHugePage;
  Buffer memory = tryMapHugePages(pages * kHugePage);
  if (!memory) return nullptr;
  tbb::parallel_for(std::size_t{0}, pages,
                    [&](std::size_t page) { memory[page * kHugePage] = {}; });
  if (cudaHostRegister(memory.get(), pages * kHugePage, cudaHostRegisterMapped) != cudaSuccess) {
    cudaGetLastError();
    return nullptr;
  }
  return {memory.release(), [unmap = memory.get_deleter()](std::byte* pinned) {
            cudaHostUnregister(pinned);
            unmap(pinned);
          }};
}

class StreamQueue final : public CopyQueue {
 public:
  ~StreamQueue() override { cudaStreamSynchronize(stream_.get()); }

  void start(void* to, const void* from, std::int64_t bytes) override {
    check(cudaMemcpyAsync(to, from, static_cast<std::size_t>(bytes), cudaMemcpyHostToDevice,
                          stream_.get()));
  }

  void wait() override { check(cudaStreamSynchronize(stream_.get())); }

 private:
  Stream stream_ = makeStream();
};

}  // namespace

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next launch would report it again.
  throw DeviceError(std::string("CUDA reports: ") + cudaGetErrorString(status));
}

bool isOnDevice(const void* pointer) {
  if (ownAllocations()->holds(pointer)) return true;
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, pointer));
  return attributes.type == cudaMemoryTypeDevice;
}

Stream makeStream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, cudaStreamDestroy};
}

std::unique_ptr<CopyQueue> makeStreamQueue() { return std::make_unique<StreamQueue>(); }

Buffer tryAllocateOnDevice(std::int64_t bytes) {
  void* memory = nullptr;
  // Decoding reads whole words.
  const cudaError_t status = cudaMalloc(&memory, atLeastOne(roundUp(bytes, 4)));
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(status);
  Buffer buffer(static_cast<std::byte*>(memory), [known = ownAllocations()](std::byte* freed) {
    known->remove(freed);
    cudaFree(freed);
  });
  ownAllocations()->add(memory, bytes);
  return buffer;
}

Buffer allocateOnDevice(std::int64_t bytes) {
  Buffer buffer = tryAllocateOnDevice(bytes);
  if (!buffer) check(cudaErrorMemoryAllocation);
  return buffer;
}

Buffer allocatePinned(std::int64_t bytes) {
  if (Buffer buffer = tryPinningHugePages(atLeastOne(bytes))) return buffer;
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, atLeastOne(bytes), cudaHostAllocMapped));
  return {static_cast<std::byte*>(memory), cudaFreeHost};
}

void Scratch::grow(std::int64_t bytes) {
  if (bytes <= size_) return;
  bytes = std::max(bytes, size_ + size_ / 2);
  memory_.reset();
  size_ = 0;
  memory_ = allocate_(bytes);
  size_ = bytes;
}

const void* DeviceStaging::input(const void* data, std::int64_t bytes) {
  if (bytes == 0 || isOnDevice(data)) return data;
  const void*& known = inputs_[{data, bytes}];
  if (known != nullptr) return known;
  std::byte* staged = room(bytes);
  check(cudaMemcpyAsync(staged, data, atLeastOne(bytes), cudaMemcpyHostToDevice, stream_));
  known = staged;
  return staged;
}

void* DeviceStaging::output(void* data, std::int64_t bytes) {
  if (bytes == 0 || isOnDevice(data)) return data;
  std::byte* staged = room(bytes);
  outputs_.push_back({data, staged, bytes});
  return staged;
}

void DeviceStaging::fillLater(void* device, std::vector<std::byte> content) {
  fills_.emplace_back(device, std::move(content));
}

void DeviceStaging::fetch() {
  for (const auto& [device, content] : fills_) {
    check(cudaMemcpyAsync(device, content.data(), content.size(), cudaMemcpyHostToDevice, stream_));
  }
  for (const Output& output : outputs_) {
    check(cudaMemcpyAsync(output.host, output.device, atLeastOne(output.bytes),
                          cudaMemcpyDeviceToHost, stream_));
  }
}

void DeviceStaging::clear() {
  if (slabs_.size() > 1) slabs_.erase(slabs_.begin(), slabs_.end() - 1);
  outputs_.clear();
  fills_.clear();
  inputs_.clear();
  slabUsed_ = bytes_ = 0;
}

std::byte* DeviceStaging::room(std::int64_t bytes) {
  bytes = roundUp(bytes, kAlignment);
  bytes_ += bytes;
  if (slabUsed_ + bytes > slabSize_) {
    // Room for all of this launch, so that the next one like it needs no other slab.
    const std::int64_t size = std::max<std::int64_t>(bytes_, 16 << 20);
    slabs_.push_back(allocateOnDevice(size));
    slabSize_ = size;
    slabUsed_ = 0;
  }
  return slabs_.back().get() + std::exchange(slabUsed_, slabUsed_ + bytes);
}

}  // namespace quantscope::cuda
