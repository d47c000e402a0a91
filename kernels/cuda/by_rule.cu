#include "kernels/cuda/blocks.cuh"

namespace quantscope::cuda {
namespace {

template <typename Coder>
using RuleWalk = BlockWalk<Coder, Choice::Rule>;

/// Finds each block's largest magnitude and no more. It serves nested scales, whose mean is one
/// survey and whose groups' spreads, unless the even kernel finds them, are another.
struct MaximaWalk {
  using Coder = AffineCoder;
  static constexpr bool kSearches = false;

  __device__ static void take(const Plan& plan, const Job& job, Team team, const Cell& cell,
                              bool real, Surveying& pass) {
    float weights[kUnit];
    Unit unit;
    const float magnitude =
        scanBlock<false>(plan.codec, job, team, cell, unit, weights).magnitude();
    if (real && team.member() == 0) pass.sum.add(magnitude * job.perUnit);
    if (job.spreads == nullptr) return;
    // A warp's blocks lie in one group, and magnitudes are ordered as their bits are.
    const float spread = largestInWarp(fabsf(magnitude - job.factor));
    if (threadIdx.x % kWarp != 0) return;
    atomicMax(reinterpret_cast<std::uint32_t*>(job.spreads) + cell.blockInRow / kNestedGroup,
              bitsOf(spread));
  }
};

}  // namespace

void launchByRule(Task task, const Plan& plan, const Launch& launch, cudaStream_t stream) {
  if (task == Task::Encode) return launchForCoding<RuleWalk, Encoding>(plan, launch, stream);
  if (task == Task::Analyze) return launchForCoding<RuleWalk, Analysis>(plan, launch, stream);
  launchForCoding<RuleWalk, Surveying>(plan, launch, stream);
}

void launchBlockMaxima(const Plan& plan, const Launch& launch, cudaStream_t stream) {
  launchKernel<MaximaWalk, Surveying>(plan, launch, stream);
}

}  // namespace quantscope::cuda
