#pragma once

#include "kernels/cuda/algebra.h"
#include "kernels/cuda/launch.h"
#include "kernels/feedback/code_map.h"

namespace quantscope::cuda {

constexpr int kCensusThreads = 256;
constexpr int kCensusEach = 16;

template <int kMostCodes>
struct Census {
  unsigned long long worst;  ///< See rankOfError.
  unsigned codeUse[kMostCodes];
};

template <int kMostCodes, typename Decode>
__global__ __launch_bounds__(kCensusThreads) void readCodes(Decode decode, std::uint32_t first,
                                                            Weights weights, FloatType type,
                                                            float* decoded, float* errors,
                                                            Census<kMostCodes>* census) {
  __shared__ Census<kMostCodes> own;
  for (unsigned code = threadIdx.x; code < kMostCodes; code += kCensusThreads)
    own.codeUse[code] = 0;
  if (threadIdx.x == 0) own.worst = 0;
  __syncthreads();
  unsigned long long worst = 0;
  for (int turn = 0; turn < kCensusEach; ++turn) {
    const std::uint32_t i = (blockIdx.x * kCensusEach + turn) * kCensusThreads + threadIdx.x;
    if (i >= weights.count) break;
    decoded[i] = roundedTo(type, decode(first + i, own.codeUse));
    errors[i] = weightAt(weights.data, weights.type, i) - decoded[i];
    worst = max(worst, static_cast<unsigned long long>(rankOfError(fabsf(errors[i]), i)));
  }
  atomicMax(&own.worst, worst);
  __syncthreads();
  for (unsigned code = threadIdx.x; code < kMostCodes; code += kCensusThreads) {
    if (own.codeUse[code] != 0) atomicAdd(&census->codeUse[code], own.codeUse[code]);
  }
  if (threadIdx.x == 0) atomicMax(&census->worst, own.worst);
}

/// FeedbackSolver::read on a GPU. There `decode(weight, codeUse)` gives the value of a weight of
/// the matrix, and counts its code with an atomic.
template <int kMostCodes, typename Decode>
CodeCensus takeCensus(Algebra& algebra, const CodedWeights& coded, int codeCount, FloatType stored,
                      const Readout& readout, const Decode& decode) {
  auto* counted = algebra.zeros<Census<kMostCodes>>(algebra.sumMemory, 1);
  const auto blocks = static_cast<unsigned>(
      ceilDiv(coded.weights.count, std::int64_t{kCensusEach} * kCensusThreads));
  readCodes<<<blocks, kCensusThreads, 0, algebra.stream()>>>(
      decode, static_cast<std::uint32_t>(coded.first), coded.weights, stored, readout.decoded,
      readout.errors, counted);
  const Census<kMostCodes> census = algebra.fetch(counted, 1).front();
  return {{census.codeUse, census.codeUse + codeCount},
          floatOf(static_cast<std::uint32_t>(census.worst >> 32)),
          coded.first + static_cast<std::uint32_t>(~census.worst)};
}

}  // namespace quantscope::cuda
