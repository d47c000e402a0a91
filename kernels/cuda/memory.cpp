#include "kernels/cuda/memory.h"

#include <algorithm>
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

}  // namespace

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next launch would report it again.
  throw DeviceError(std::string("CUDA reports: ") + cudaGetErrorString(status));
}

Buffer tryAllocateOnDevice(std::int64_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, atLeastOne(bytes));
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

void Mirror::fetch() {
  for (const Output& output : outputs_) {
    check(cudaMemcpyAsync(output.host, output.device, atLeastOne(output.bytes),
                          cudaMemcpyDeviceToHost, stream_));
  }
}

void Mirror::clear() {
  if (slabs_.size() > 1) slabs_.erase(slabs_.begin(), slabs_.end() - 1);
  outputs_.clear();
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
