#include "kernels/codec/scalar_evaluator.h"
#include "kernels/simd/loops.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/searches.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace quantscope::simd::HWY_NAMESPACE {

/// The ErrorEvaluator of search.h, with a candidate in each lane, which sums as a scalar loop does.
struct VectorEvaluator {
  const Loops& loops;
  const SearchInput& block;
  std::size_t count;

  bool weighted() const { return block.weighted; }
  float importance() const { return totalImportance({block.importances, count}); }

  template <Detail kDetail, typename Make, typename Take>
  void evaluate(int candidateCount, const Make& make, const Take& take) const {
    Trial trial;
    run(trial, kDetail, candidateCount, make);
    for (int i = 0; i < candidateCount; ++i) take(i, trial.candidate(i), trial.sums.of(i));
  }

 private:
  /// Left uninitialised, as clearing it would take as long as evaluating.
  struct Trial {
    CandidateSet candidates;
    float scales[kMostCandidates];
    CandidateSums sums;

    Candidate candidate(int i) const {
      return {candidates.origins[i], scales[i], candidates.reciprocals[i]};
    }
  };

  /// Candidates are made for whole vectors, which the compiler then does in the lanes too.
  template <typename Make>
  HWY_FLATTEN void run(Trial& trial, Detail detail, int candidateCount, const Make make) const {
    constexpr int kHalf = kMostCandidates / 2;
    trial.candidates.count = candidateCount;
    trial.candidates.detail = detail;
    const int made = candidateCount <= 4       ? candidateCount
                     : candidateCount <= kHalf ? kHalf
                                               : kMostCandidates;
    for (int i = 0; i < made; ++i) {
      const Candidate candidate = make(i);
      trial.candidates.origins[i] = candidate.origin;
      trial.candidates.reciprocals[i] = candidate.reciprocal;
      trial.scales[i] = candidate.scale;
    }
    for (int i = made; i < kHalf; ++i)
      trial.candidates.origins[i] = trial.candidates.reciprocals[i] = trial.scales[i] = 0;

    const auto sumUp = [&](std::size_t begin, std::size_t end, CandidateSums& sums) {
      loops.evaluate(block.codec, block.tree, trial.candidates, block.weights + begin,
                     block.importances + begin, end - begin, sums);
    };
    if (count <= 32) return sumUp(0, count, trial.sums);
    trial.sums = sumInOrder<CandidateSums>(count, [&](std::size_t begin, std::size_t end) {
      CandidateSums part{};
      sumUp(begin, end, part);
      return part;
    });
  }
};

Scaling searchScaling(const Loops& loops, const SearchInput& block, std::size_t count,
                      const ScaleFrame& frame, const Extrema& extrema) {
  return scalingBySearch(block.codec, frame, extrema, VectorEvaluator{loops, block, count});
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
