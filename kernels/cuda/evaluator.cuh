#pragma once

#include "kernels/codec/search.h"
#include "kernels/cuda/coders.cuh"
#include "kernels/cuda/traverse.cuh"

namespace quantscope::cuda {

/// The ErrorEvaluator of search.h. Each thread of a team tries every candidate on its own units of
/// up to `kSize` weights, which stay in its registers unless the block needs several rounds.
template <typename Coder, std::uint32_t kSize = kUnit>
class TeamEvaluator {
 public:
  /// `weights` hold `unit` already.
  __device__ TeamEvaluator(const Codec& codec, const DeviceJob& job, Team team, const Cell& cell,
                           const Unit& unit, std::uint32_t rounds, float (&weights)[kUnit])
      : codec_(codec),
        job_(job),
        team_(team),
        cell_(cell),
        rounds_(rounds),
        even_(!weighted() && rounds == 1 && cell.size == kSize * team.size() && !inTiles()),
        weights_(weights) {
    if (!even_) weigh(unit);
    // What this thread takes next, unless the blocks are ragged.
    const std::size_t next = std::size_t{unit.first} + blockDim.x * kSize;
    prefetch(static_cast<const char*>(job.weights) + next * (job.type == FloatType::F32 ? 4 : 2));
  }

  __device__ bool weighted() const { return job_.importance != nullptr; }

  __device__ float importance() const {
    if (even_) return static_cast<float>(cell_.size);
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

  /// An origin of zero and an importance of one change nothing, so their loops leave them out.
  template <Detail kDetail, typename Make, typename Take>
  __device__ void evaluate(int count, const Make& make, const Take& take) const {
    if constexpr (Coder::kMayShift && kDetail != Detail::ScaleFit) {
      if (kDetail == Detail::LineFit || codec_.hasOffset()) {
        if (even_) return tryEach<kDetail, true, true>(count, make, take);
        return tryEach<kDetail, true, false>(count, make, take);
      }
    }
    if (even_) return tryEach<kDetail, false, true>(count, make, take);
    tryEach<kDetail, false, false>(count, make, take);
  }

 private:
  __device__ bool inTiles() const { return Coder::kMayTile && job_.grid.bandShift != 0; }

  /// What the unit lacks has no importance. The loader has put real weights there.
  __device__ void weigh(const Unit& unit) const {
    count_ = unit.real ? unit.count : 0;
    ImportanceCursor importance(job_, unit.first);
#pragma unroll
    for (std::uint32_t i = 0; i < kSize; ++i) importances_[i] = i < count_ ? 1 : 0;
    if (!weighted()) return;
#pragma unroll
    for (float& value : importances_) value *= importance.next();
  }

  __device__ void turnTo(std::uint32_t round) const {
    if (rounds_ == 1) return;
    const Unit unit = unitOf<Coder::kMayTile>(job_.grid, cell_, round * kWarp + team_.member());
    load(job_, unit, weights_);
    weigh(unit);
  }

  template <Detail kDetail, bool kHasOrigin, bool kEven, typename Make, typename Take>
  __device__ void tryEach(int count, const Make& make, const Take& take) const {
    const Coder coder(codec_);
#pragma unroll 1
    for (int i = 0; i < count; ++i) {
      const Candidate candidate = make(i);
      Moments sums;
      if constexpr (kEven) {
        sums = tryUnit<kDetail, kHasOrigin, true>(coder, candidate);
      } else {
#pragma unroll 1
        for (std::uint32_t round = 0; round < rounds_; ++round) {
          turnTo(round);
          sums.add(tryUnit<kDetail, kHasOrigin, false>(coder, candidate));
        }
      }
      if (team_.shift != 0) sumOverTeam<kDetail>(sums);
      take(i, candidate, sums);
    }
  }

  template <Detail kDetail, bool kHasOrigin, bool kEven>
  __device__ Moments tryUnit(const Coder& coder, const Candidate& candidate) const {
    // A codebook's look-ups wait for each other, so the more are under way the better.
    constexpr std::uint32_t kCount = kEven ? 2 * kGroup : kGroup;
    Moments sums;
#pragma unroll
    for (std::uint32_t first = 0; first < kSize; first += kCount) {
      if (!kEven && first >= count_) break;
      float normalized[kCount];
      float levels[kCount];
#pragma unroll
      for (std::uint32_t i = 0; i < kCount; ++i) {
        const float weight = weights_[first + i];
        normalized[i] = (kHasOrigin ? weight - candidate.origin : weight) * candidate.reciprocal;
      }
      findLevels<kHasOrigin>(coder, normalized, levels);
#pragma unroll
      for (std::uint32_t i = 0; i < kCount; ++i) {
        // The square of a small integer is exact, so fusing it rounds no differently.
        const float squares = fmaf(levels[i], levels[i], sums.ll);
        sums.add<kDetail>(kEven ? 1.0F : importances_[first + i], normalized[i], levels[i]);
        if (kEven && std::is_same_v<Coder, AffineCoder>) sums.ll = squares;
      }
    }
    return sums;
  }

  template <bool kFromZero, std::uint32_t kCount>
  __device__ void findLevels(const Coder& coder, const float (&normalized)[kCount],
                             float (&levels)[kCount]) const {
    if constexpr (kFromZero) {
      // Floats from zero up are in the order of their bits, which one instruction clamps.
      const int high = __float_as_int(codec_.high);
#pragma unroll
      for (std::uint32_t i = 0; i < kCount; ++i) {
        levels[i] = roundToEven(floatOf(__vimin_s32_relu(__float_as_int(normalized[i]), high)));
      }
    } else {
      std::uint32_t marks[kCount];
      coder.mark(normalized, marks);
#pragma unroll
      for (std::uint32_t i = 0; i < kCount; ++i) levels[i] = coder.level(marks[i], normalized[i]);
    }
  }

  template <Detail kDetail>
  __device__ void sumOverTeam(Moments& sums) const {
    sums.rr = team_.sum(sums.rr);
    if (kDetail == Detail::Error) return;
    sums.rl = team_.sum(sums.rl);
    sums.ll = team_.sum(sums.ll);
    if (kDetail == Detail::ScaleFit) return;
    sums.r = team_.sum(sums.r);
    sums.l = team_.sum(sums.l);
  }

  const Codec& codec_;
  const DeviceJob& job_;
  Team team_;
  Cell cell_;
  std::uint32_t rounds_;
  bool even_;  ///< Each thread holds one whole unit, and all weights matter alike.
  float (&weights_)[kUnit];
  mutable float importances_[kSize];
  mutable std::uint32_t count_ = 0;
};

}  // namespace quantscope::cuda
