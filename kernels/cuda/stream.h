#pragma once

#include "kernels/cuda/memory.h"

namespace quantscope::cuda {

using Stream = std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)>;

inline Stream makeStream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, cudaStreamDestroy};
}

}  // namespace quantscope::cuda
