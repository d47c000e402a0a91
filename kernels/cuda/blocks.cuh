#pragma once

#include "kernels/cuda/evaluator.cuh"
#include "kernels/cuda/passes.cuh"

// The policy for blocks that have one scale each.

namespace quantscope::cuda {

/// A block's extrema. The last round's unit stays in `weights`.
template <bool kMayTile>
__device__ __forceinline__ Extrema scanBlock(const Codec& codec, const DeviceJob& job, Team team,
                                             const Cell& cell, Unit& unit,
                                             float (&weights)[kUnit]) {
  const bool signsMatter = needsSigns(codec);
  Extrema extrema;
  std::uint32_t round = 0;
  do {
    unit = unitOf<kMayTile>(job.grid, cell, round * team.size() + team.member());
    load(job, unit, weights);
    includeUnit(extrema, signsMatter, weights);
  } while (++round < job.rounds);
  return joinExtrema(extrema, signsMatter, team.shift);
}

/// scalingByRule, for a thread that holds the block's last unit. ggml's blocks are single units.
template <typename Coder>
__device__ __forceinline__ Scaling scalingOfUnit(const Codec& codec, const ScaleFrame& frame,
                                                 Extrema extrema, const float (&weights)[kUnit]) {
  if (Coder::kMayShift && orderMatters(codec, extrema)) {
    float first = 0;
#pragma unroll
    for (int i = kUnit - 1; i >= 0; --i) {
      first = fabsf(weights[i]) == fabsf(extrema.low) ? weights[i] : first;
    }
    settleOrder(codec, extrema, first);
  }
  return scalingByRule(codec, frame, extrema);
}

/// Whether the quick division and the sums in f32 are safe with this step.
__device__ __forceinline__ bool isOrdinary(const Step& step) {
  return (!step.divides | isFinite(step.reciprocal)) & (fabsf(step.scale) <= kMostSafe);
}

/// A search of E4M4 scales has a kernel of its own, in which a candidate costs little to make.
enum class Method { Rule, Search, SearchE4M4 };

template <typename AnyCoder, Method kMethod>
struct BlockPolicy {
  using Coder = AnyCoder;

  static constexpr int kRegisters = kMethod == Method::Rule ? kRuleRegisters : kSearchRegisters;

  template <typename Pass>
  __device__ static void take(const SchemeConstants& constants, const DeviceJob& job, Team team,
                              const Cell& cell, bool real, Pass& pass) {
    const Codec& codec = constants.codec;
    float weights[kUnit];
    Unit unit;
    Extrema extrema = scanBlock<Coder::kMayTile>(codec, job, team, cell, unit, weights);
    if (job.grid.sharesScale) extrema = job.shared;
    const bool tame = squaresSafely(extrema.magnitude());

    ScaleFrame frame{job.factor, 0, constants.nestedMap};
    if (codec.nested) frame.spread = job.spreads[cell.blockInRow / kNestedGroup];
    Scaling scaling;
    if constexpr (kMethod != Method::Rule) {
      Codec known = codec;
      if (kMethod == Method::SearchE4M4) {
        known.scaleType = ScaleType::E4M4;
        known.rule = ScaleRule::Magnitude;
        known.nested = false;
      }
      const TeamEvaluator<Coder> evaluator(known, job, team, cell, unit, job.rounds, weights);
      scaling = scalingBySearch<Coder::kMayShift>(known, frame, extrema, evaluator);
    } else {
      scaling = scalingOfUnit<Coder>(codec, frame, extrema, weights);
    }
    if (real && team.member() == 0 && (!job.grid.sharesScale || cell.firstWeight == 0)) {
      pass.takeScale(codec, job, cell, scaling);
    }

    const bool ordinary = tame && isOrdinary(scaling.step);
    // Backwards, as the last unit is still in the registers and those before it in the cache.
    for (std::uint32_t round = job.rounds - 1;; --round) {
      if (real && unit.real) {
        pass.template takeUnit<Coder>(
            codec, job, cell,
            {codec, unit, weights, scaling.step, ordinary && unit.count % kGroup == 0});
      }
      pass.endRound();
      if (round == 0) break;
      unit = unitOf<Coder::kMayTile>(job.grid, cell, (round - 1) * team.size() + team.member());
      load(job, unit, weights);
    }
  }
};

template <template <typename> class Policy, typename Pass>
void launchForCoding(const SchemeConstants& constants, const Launch& launch, cudaStream_t stream) {
  switch (constants.codec.coding) {
    case Coding::Affine:
      return launchKernel<Policy<AffineCoder>, Pass>(constants, launch, stream);
    case Coding::Codebook:
      return launchKernel<Policy<CodebookCoder>, Pass>(constants, launch, stream);
    default:
      return launchKernel<Policy<SmallFloatCoder>, Pass>(constants, launch, stream);
  }
}

}  // namespace quantscope::cuda
