#include "kernels/cuda/blocks.cuh"

namespace quantscope::cuda {
namespace {

template <typename Coder>
using RulePolicy = BlockPolicy<Coder, Method::Rule>;

/// Finds each block's largest magnitude and no more. It serves nested scales, whose mean takes one
/// pass and whose groups' spreads, unless the aligned kernel finds them, another.
struct MaximaPolicy {
  using Coder = AffineCoder;
  static constexpr int kRegisters = kRuleRegisters;

  __device__ static void take(const SchemeConstants& constants, const DeviceJob& job, Team team,
                              const Cell& cell, bool real, Summing& pass) {
    float weights[kUnit];
    Unit unit;
    const float magnitude =
        scanBlock<false>(constants.codec, job, team, cell, unit, weights).magnitude();
    if (real && team.member() == 0) pass.sum.add(magnitude * job.perUnit);
    if (job.spreads == nullptr) return;
    // A warp's blocks lie in one group, and magnitudes are ordered as their bits are.
    const float spread = largestInWarp(fabsf(magnitude - job.factor));
    if (threadIdx.x % kWarp != 0) return;
    atomicMax(reinterpret_cast<std::uint32_t*>(job.spreads) + cell.blockInRow / kNestedGroup,
              bitsOf(spread));
  }
};

/// Spreads are found as maxima, from zero up. Slices that share a group all clear it.
__global__ void clearSpreads(const __grid_constant__ Launch launch) {
  const Slice slice = launch.slice(blockIdx.x);
  float* spreads = launch.job(slice.job).spreads;
  if (spreads == nullptr) return;
  for (std::uint32_t group = slice.begin / kNestedGroup + threadIdx.x;
       group * kNestedGroup < slice.end; group += blockDim.x) {
    spreads[group] = 0;
  }
}

}  // namespace

void launchByRule(Measures measures, const SchemeConstants& constants, const Launch& launch,
                  cudaStream_t stream) {
  if (measures == Measures::Nothing)
    return launchForCoding<RulePolicy, Encoding>(constants, launch, stream);
  if (measures == Measures::Statistics)
    return launchForCoding<RulePolicy, Analysis>(constants, launch, stream);
  launchForCoding<RulePolicy, Summing>(constants, launch, stream);
}

void launchBlockMaxima(const SchemeConstants& constants, const Launch& launch,
                       cudaStream_t stream) {
  clearSpreads<<<launch.sliceCount, kWarp, 0, stream>>>(launch);
  launchKernel<MaximaPolicy, Summing>(constants, launch, stream);
}

}  // namespace quantscope::cuda
