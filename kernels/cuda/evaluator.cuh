#pragma once

#include "kernels/codec/search.h"
#include "kernels/cuda/coders.cuh"
#include "kernels/cuda/traverse.cuh"

namespace quantscope::cuda {

/// The ErrorEvaluator of search.h. Each thread of a team tries every candidate on its own units,
/// which stay in its registers unless the block needs several rounds.
template <typename Coder>
class TeamEvaluator {
 public:
  /// `weights` hold `unit` already.
  __device__ TeamEvaluator(const Codec& codec, const DeviceJob& job, Team team, const Cell& cell,
                           const Unit& unit, std::uint32_t rounds, float (&weights)[kUnit])
      : codec_(codec), job_(job), team_(team), cell_(cell), rounds_(rounds), weights_(weights) {
    weigh(unit);
  }

  __device__ float importance() const {
    float total = 0;
    for (std::uint32_t round = 0; round < rounds_; ++round) {
      turnTo(round);
      float sum = 0;
#pragma unroll
      for (const float value : importances_) sum += value;
      total += sum;
    }
    return team_.sum(total);
  }

  template <Detail kDetail, typename Make, typename Take>
  __device__ void evaluate(int count, const Make& make, const Take& take) const {
#pragma unroll 1
    for (int i = 0; i < count; ++i) {
      const Candidate candidate = make(i);
      Moments sums;
#pragma unroll 1
      for (std::uint32_t round = 0; round < rounds_; ++round) {
        turnTo(round);
        sums.add(tryUnit<kDetail>(candidate));
      }
      sums.rr = team_.sum(sums.rr);
      if (kDetail != Detail::Error) {
        sums.rl = team_.sum(sums.rl);
        sums.ll = team_.sum(sums.ll);
      }
      if (kDetail == Detail::LineFit) {
        sums.r = team_.sum(sums.r);
        sums.l = team_.sum(sums.l);
      }
      take(i, candidate, sums);
    }
  }

 private:
  /// What the unit lacks has no importance. The loader has put real weights there.
  __device__ void weigh(const Unit& unit) const {
    count_ = unit.real ? unit.count : 0;
    ImportanceCursor importance(job_, unit.first);
#pragma unroll
    for (std::uint32_t i = 0; i < kUnit; ++i) importances_[i] = i < count_ ? 1 : 0;
    if (job_.importance == nullptr) return;
#pragma unroll
    for (float& value : importances_) value *= importance.next();
  }

  __device__ void turnTo(std::uint32_t round) const {
    if (rounds_ == 1) return;
    const Unit unit = unitOf<Coder::kMayTile>(job_.grid, cell_, round * kWarp + team_.member());
    load(job_, unit, weights_);
    weigh(unit);
  }

  template <Detail kDetail>
  __device__ Moments tryUnit(const Candidate& candidate) const {
    const Coder coder(codec_);
    Moments sums;
#pragma unroll
    for (std::uint32_t first = 0; first < kUnit; first += kGroup) {
      if (first >= count_) break;
      float normalized[kGroup];
      std::uint32_t marks[kGroup];
#pragma unroll
      for (std::uint32_t i = 0; i < kGroup; ++i) {
        const float weight = weights_[first + i];
        normalized[i] =
            (Coder::kMayShift ? weight - candidate.origin : weight) * candidate.reciprocal;
      }
      coder.mark(normalized, marks);
#pragma unroll
      for (std::uint32_t i = 0; i < kGroup; ++i) {
        sums.add<kDetail>(importances_[first + i], normalized[i],
                          coder.level(marks[i], normalized[i]));
      }
    }
    return sums;
  }

  const Codec& codec_;
  const DeviceJob& job_;
  Team team_;
  Cell cell_;
  std::uint32_t rounds_;
  float (&weights_)[kUnit];
  mutable float importances_[kUnit];
  mutable std::uint32_t count_ = 0;
};

}  // namespace quantscope::cuda
