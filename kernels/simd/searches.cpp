#include "kernels/simd/searches.h"

#include <bit>

#include "kernels/reference/scalar_judge.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/searches.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/simd/coders-inl.h"

HWY_BEFORE_NAMESPACE();
namespace quantscope::simd::HWY_NAMESPACE {

/// The Judge of search.h, with one probe in each lane. Each lane sums as a scalar loop would.
struct VectorJudge {
  const Evidence& block;
  std::size_t first;
  std::size_t count;

  float importance() const { return totalImportance({block.importances + first, count}); }

  template <Detail kDetail, typename Make, typename Take>
  void sweep(int probeCount, const Make& make, const Take& take) const {
    Trial trial;
    run(trial, kDetail, probeCount, make);
    for (int i = 0; i < probeCount; ++i) take(i, trial.probe(i), trial.sums.of(i));
  }

  template <typename Make>
  Winner best(int probeCount, const Make& make) const {
    Trial trial;
    run(trial, Detail::Error, probeCount, make);
    const auto errorsFrom = [&](int i) HWY_ATTR {
      const Vector scale = load(trial.scales + i);
      const Vector error = hn::Mul(hn::Mul(load(trial.sums.rr + i), scale), scale);
      const auto counts = hn::And(hn::Eq(error, error), hn::FirstN(Floats(), probeCount - i));
      return hn::IfThenElse(counts, error, splat(INFINITY));
    };
    const auto step = static_cast<int>(lanes());
    Vector least = splat(INFINITY);
    for (int i = 0; i < probeCount; i += step) least = hn::Min(least, errorsFrom(i));
    least = hn::MinOfLanes(Floats(), least);
    std::uint32_t winners = 0;
    for (int i = 0; i < probeCount; i += step) {
      std::uint8_t bits[8] = {};
      hn::StoreMaskBits(Floats(), hn::Eq(errorsFrom(i), least), bits);
      winners |= static_cast<std::uint32_t>(bits[0] | bits[1] << 8) << i;
    }
    return {std::countr_zero(winners), hn::GetLane(least)};
  }

 private:
  /// Left uninitialised, as clearing it would take as long as a sweep.
  struct Trial {
    Sweep probes;
    float scales[kMostProbes];
    SweepSums sums;

    Probe probe(int i) const { return {probes.origins[i], scales[i], probes.reciprocals[i]}; }
  };

  /// Probes are made for whole vectors, which the compiler then does in the lanes too.
  template <typename Make>
  HWY_FLATTEN void run(Trial& trial, Detail detail, int probeCount, const Make make) const {
    constexpr int kHalf = kMostProbes / 2;
    trial.probes.count = probeCount;
    trial.probes.detail = detail;
    const int made = probeCount <= 4 ? probeCount : probeCount <= kHalf ? kHalf : kMostProbes;
    for (int i = 0; i < made; ++i) {
      const Probe probe = make(i);
      trial.probes.origins[i] = probe.origin;
      trial.probes.reciprocals[i] = probe.reciprocal;
      trial.scales[i] = probe.scale;
    }
    for (int i = made; i < kHalf; ++i)
      trial.probes.origins[i] = trial.probes.reciprocals[i] = trial.scales[i] = 0;

    const auto sumUp = [&](std::size_t begin, std::size_t end, SweepSums& sums) {
      block.loops.sweep(block.codec, block.tree, trial.probes, block.weights + first + begin,
                        block.importances + first + begin, end - begin, sums);
    };
    if (count <= 32) return sumUp(0, count, trial.sums);
    trial.sums = sumInOrder<SweepSums>(count, [&](std::size_t begin, std::size_t end) {
      SweepSums part{};
      sumUp(begin, end, part);
      return part;
    });
  }
};

Scaling searchScaling(const Evidence& block, std::size_t count, const ScaleFrame& frame,
                      const Extrema& extrema) {
  return scalingBySearch(block.codec, frame, extrema, VectorJudge{block, 0, count});
}

SuperChoice searchGroups(const Evidence& block, const SuperFormat& format, const Extrema* extrema) {
  const auto size = static_cast<std::size_t>(format.groupSize);
  return searchSuperBlock(block.codec, format, extrema,
                          [&](int group) { return VectorJudge{block, group * size, size}; });
}

const Searches* searchesOfTarget() {
  static const Searches searches = {searchScaling, searchGroups};
  return &searches;
}

}  // namespace quantscope::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quantscope::simd {

HWY_EXPORT(searchesOfTarget);

const Searches& searches() { return *HWY_DYNAMIC_DISPATCH(searchesOfTarget)(); }

}  // namespace quantscope::simd
#endif
