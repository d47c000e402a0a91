#include "kernels/simd/searches.h"

#include "kernels/reference/scalar_judge.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/searches.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace quantscope::simd::HWY_NAMESPACE {

/// The Judge of search.h, with one probe in each lane. Each lane sums as a scalar loop would.
struct VectorJudge {
  const Loops& loops;
  const Evidence& block;
  std::size_t count;

  float importance() const { return totalImportance({block.importances, count}); }

  template <Detail kDetail, typename Make, typename Take>
  void sweep(int probeCount, const Make& make, const Take& take) const {
    Trial trial;
    run(trial, kDetail, probeCount, make);
    for (int i = 0; i < probeCount; ++i) take(i, trial.probe(i), trial.sums.of(i));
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
      loops.sweep(block.codec, block.tree, trial.probes, block.weights + begin,
                  block.importances + begin, end - begin, sums);
    };
    if (count <= 32) return sumUp(0, count, trial.sums);
    trial.sums = sumInOrder<SweepSums>(count, [&](std::size_t begin, std::size_t end) {
      SweepSums part{};
      sumUp(begin, end, part);
      return part;
    });
  }
};

Scaling searchScaling(const Loops& loops, const Evidence& block, std::size_t count,
                      const ScaleFrame& frame, const Extrema& extrema) {
  return scalingBySearch(block.codec, frame, extrema, VectorJudge{loops, block, count});
}

BlockSearch searchOfTarget() { return searchScaling; }

}  // namespace quantscope::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quantscope::simd {

HWY_EXPORT(searchOfTarget);

BlockSearch blockSearch() { return HWY_DYNAMIC_DISPATCH(searchOfTarget)(); }

}  // namespace quantscope::simd
#endif
