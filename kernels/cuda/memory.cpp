#include "kernels/cuda/memory.h"

#include <sys/mman.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <memory>
#include <utility>

namespace quantscope::cuda {
namespace {

constexpr std::int64_t kAlignment = 256;

bool isOnDevice(const void* pointer) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, pointer));
  return attributes.type == cudaMemoryTypeDevice;
}

std::size_t atLeastOne(std::int64_t bytes) {
  return static_cast<std::size_t>(std::max<std::int64_t>(bytes, 1));
}

/// Pinning takes its time by the page. Null where this is not worth it, or not possible.
Buffer tryPinningHugePages(std::int64_t bytes) {
  constexpr std::int64_t kHugePage = 2 << 20;
  int sameAddress = 0;
  cudaDeviceGetAttribute(&sameAddress, cudaDevAttrCanUseHostPointerForRegisteredMem, 0);
  if (bytes < 2 * kHugePage || sameAddress == 0) return nullptr;
  const std::int64_t pages = ceilDiv(bytes, kHugePage);
  const auto size = static_cast<std::size_t>(pages * kHugePage);
  const std::size_t mappedSize = size + kHugePage;
  void* mapped =
      ::mmap(nullptr, mappedSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  void* aligned = mapped;
  std::size_t room = mappedSize;
  Buffer memory(static_cast<std::byte*>(std::align(kHugePage, size, aligned, room)),
                [=](std::byte*) { ::munmap(mapped, mappedSize); });
  // After a fork, a write would give this process new pages, and the GPU would keep the old ones.
  if (::madvise(mapped, mappedSize, MADV_DONTFORK) != 0) return nullptr;
  ::madvise(mapped, mappedSize, MADV_HUGEPAGE);
  tbb::parallel_for(std::int64_t{0}, pages,
                    [&](std::int64_t page) { memory[page * kHugePage] = {}; });
  if (cudaHostRegister(memory.get(), size, cudaHostRegisterMapped) != cudaSuccess) {
    cudaGetLastError();
    return nullptr;
  }
  return {memory.release(), [=](std::byte* pinned) {
            cudaHostUnregister(pinned);
            ::munmap(mapped, mappedSize);
          }};
}

}  // namespace

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next launch would report it again.
  throw DeviceError(std::string("CUDA reports: ") + cudaGetErrorString(status));
}

Buffer tryAllocateOnDevice(std::int64_t bytes) {
  void* memory = nullptr;
  // Decoding reads whole words.
  const cudaError_t status = cudaMalloc(&memory, atLeastOne(roundUp(bytes, 4)));
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(status);
  return {static_cast<std::byte*>(memory), cudaFree};
}

Buffer allocateOnDevice(std::int64_t bytes) {
  Buffer buffer = tryAllocateOnDevice(bytes);
  if (!buffer) check(cudaErrorMemoryAllocation);
  return buffer;
}

Buffer allocatePinned(std::int64_t bytes) {
  if (Buffer buffer = tryPinningHugePages(bytes)) return buffer;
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

const void* Mirror::input(const void* data, std::int64_t bytes) {
  if (bytes == 0 || isOnDevice(data)) return data;
  const void*& known = inputs_[{data, bytes}];
  if (known != nullptr) return known;
  std::byte* standIn = room(bytes);
  check(cudaMemcpyAsync(standIn, data, atLeastOne(bytes), cudaMemcpyHostToDevice, stream_));
  known = standIn;
  return standIn;
}

void* Mirror::output(void* data, std::int64_t bytes) {
  if (bytes == 0 || isOnDevice(data)) return data;
  std::byte* standIn = room(bytes);
  outputs_.push_back({data, standIn, bytes});
  return standIn;
}

void Mirror::fillLater(void* device, std::vector<std::byte> content) {
  fills_.emplace_back(device, std::move(content));
}

void Mirror::fetch() {
  for (const auto& [device, content] : fills_) {
    check(cudaMemcpyAsync(device, content.data(), content.size(), cudaMemcpyHostToDevice, stream_));
  }
  for (const Output& output : outputs_) {
    check(cudaMemcpyAsync(output.host, output.device, atLeastOne(output.bytes),
                          cudaMemcpyDeviceToHost, stream_));
  }
}

void Mirror::clear() {
  if (slabs_.size() > 1) slabs_.erase(slabs_.begin(), slabs_.end() - 1);
  outputs_.clear();
  fills_.clear();
  inputs_.clear();
  slabUsed_ = bytes_ = 0;
}

std::byte* Mirror::room(std::int64_t bytes) {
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
