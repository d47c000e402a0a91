#include "kernels/cuda/narrowing.cuh"
#include "kernels/cuda/services.h"
#include "kernels/range.h"

namespace quantscope::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kEach = 8;  ///< Loads that a thread has in flight.

__global__ __launch_bounds__(kThreads) void convert(Weights from, FloatType type, void* to) {
  const std::int64_t first = std::int64_t{blockIdx.x} * kThreads * kEach + threadIdx.x;
  float values[kEach];
#pragma unroll
  for (std::int64_t i = 0; i < kEach; ++i) {
    const std::int64_t at = first + i * kThreads;
    values[i] = weightAt(from.data, from.type, at < from.count ? at : 0);
  }
#pragma unroll
  for (std::int64_t i = 0; i < kEach; ++i) {
    const std::int64_t at = first + i * kThreads;
    if (at >= from.count) return;
    if (type == FloatType::F32) {
      static_cast<float*>(to)[at] = values[i];
    } else {
      static_cast<std::uint16_t*>(to)[at] =
          type == FloatType::F16 ? halfOf(values[i]) : bfloatOf(values[i]);
    }
  }
}

}  // namespace

void launchConversion(const Weights& from, FloatType type, void* to, cudaStream_t stream) {
  const auto blocks = static_cast<unsigned>(ceilDiv(from.count, std::int64_t{kThreads} * kEach));
  convert<<<blocks, kThreads, 0, stream>>>(from, type, to);
}

}  // namespace quantscope::cuda
