// The ErrorEvaluator of codec/search.h with one block in each lane. It tries candidates in turn.
#if defined(QUANTSCOPE_SIMD_LANE_EVALUATOR) == defined(HWY_TARGET_TOGGLE)
#ifdef QUANTSCOPE_SIMD_LANE_EVALUATOR
#undef QUANTSCOPE_SIMD_LANE_EVALUATOR
#else
#define QUANTSCOPE_SIMD_LANE_EVALUATOR
#endif

#include <hwy/highway.h>

#include <type_traits>
#include <utility>

#include "kernels/simd/lanes/block_lanes.h"
#include "kernels/simd/lanes/numbers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace quantscope::simd::HWY_NAMESPACE {

struct LaneCandidate {
  Vector origin;
  Vector scale;
  Vector reciprocal;
};

HWY_INLINE LaneCandidate laneCandidateOf(Vector origin, Vector scale) {
  return {origin, scale, splat(1.0F) / scale};
}

HWY_INLINE LaneCandidate laneCandidateByReciprocal(Vector reciprocal) {
  return {splat(0.0F), splat(1.0F) / reciprocal, reciprocal};
}

struct LaneMoments {
  Vector rr;
  Vector rl;
  Vector ll;
  Vector r;
  Vector l;
};

/// Rearranges as many blocks as there are lanes, so that vector i holds the weight i of each.
inline void transposeBlocks(const float* blocks, std::size_t size, Vector* columns) {
  for (std::size_t i = 0; i < size; ++i) columns[i] = load(blocks + i * lanes());
#if HWY_TARGET != HWY_SCALAR
  // Each turn takes the lowest bit of a weight's start to the top.
  Vector rows[kLongestInLanes];
  Vector* from = columns;
  Vector* to = rows;
  for (std::size_t left = size; left > 1; left /= 2, std::swap(from, to)) {
    for (std::size_t i = 0; i < size / 2; ++i) {
      const Vector earlier = from[2 * i];
      const Vector later = from[2 * i + 1];
      to[i] = hn::ConcatEven(Floats(), later, earlier);
      to[i + size / 2] = hn::ConcatOdd(Floats(), later, earlier);
    }
  }
  for (std::size_t i = 0; i < size && from != columns; ++i) columns[i] = from[i];
#endif
}

/// Serves a run, whose blocks are numbered. A `first` block is a multiple of the lanes.
class LaneEvaluator {
 public:
  HWY_NOINLINE LaneEvaluator(const SearchInput& run, std::size_t blockSize, std::size_t blocks)
      : run_(run), size_(blockSize) {
    for (std::size_t first = 0; first < blocks; first += lanes()) {
      transposeBlocks(run.weights + first * size_, size_, weights_ + startOf(first));
      if (!run.weighted) continue;
      transposeBlocks(run.importances + first * size_, size_, importances_ + startOf(first));
    }
    run.weighted ? chooseLoops<true>() : chooseLoops<false>();
  }

  Breadth breadth() const { return run_.codec.breadth(run_.weighted); }

  HWY_INLINE Vector importance(std::size_t first) const {
    if (!run_.weighted) return splat(static_cast<float>(size_));
    Vector sum = splat(0.0F);
    for (std::size_t i = 0; i < size_; ++i) sum = sum + importances_[startOf(first) + i];
    return sum;
  }

  /// Hands `take` the error of each candidate that `make` gives, as a Winner computes it.
  template <typename Make, typename Take>
  HWY_INLINE void evaluateErrors(std::size_t first, int count, const Make& make,
                                 const Take& take) const {
    evaluate(errorLoop_, first, count, make,
             [&](int i, const LaneCandidate& candidate, const LaneMoments& sums)
                 HWY_ATTR { take(i, sums.rr * candidate.scale * candidate.scale); });
  }

  /// Hands it the moments for a LineFit where the codec has an offset, and else for a ScaleFit.
  template <typename Make, typename Take>
  HWY_INLINE void evaluateFits(std::size_t first, int count, const Make& make,
                               const Take& take) const {
    evaluate(fitLoop_, first, count, make, take);
  }

 private:
  using Loop = void (*)(const LaneEvaluator&, std::size_t start, const LaneCandidate*, int count,
                        LaneMoments*);

  std::size_t startOf(std::size_t first) const { return first / lanes() * size_; }

  /// In three loops, so that no sum waits for a division.
  template <typename Make, typename Take>
  HWY_INLINE void evaluate(Loop loop, std::size_t first, int count, const Make& make,
                           const Take& take) const {
    LaneCandidate candidates[kMostCandidates];
    LaneMoments sums[kMostCandidates];
    candidates[0] = make(0);
    for (int i = 1; i < count; ++i) candidates[i] = make(i);
    loop(*this, startOf(first), candidates, count, sums);
    for (int i = 0; i < count; ++i) take(i, candidates[i], sums[i]);
  }

  /// Moments::add. An origin of zero and an importance of one change nothing, so are left out.
  template <typename Coder, Detail kDetail, bool kHasOrigin, bool kWeighted>
  static void sumUp(const LaneEvaluator& evaluator, std::size_t start,
                    const LaneCandidate* candidates, int count, LaneMoments* sums) {
    // The square of a small integer is exact, so fusing it rounds no differently.
    constexpr bool kFuses = !kWeighted && std::is_same_v<Coder, AffineCoder<Ties::ToEven>>;
    const Coder coder = Coder::of(evaluator.run_.codec, evaluator.run_.tree);
    const Vector* weights = evaluator.weights_ + start;
    const Vector* importances = evaluator.importances_ + start;
    const std::size_t size = evaluator.size_;
    for (const LaneCandidate* candidate = candidates; candidate < candidates + count;
         ++candidate, ++sums) {
      Vector rr = splat(0.0F);
      Vector rl = rr;
      Vector ll = rr;
      Vector r = rr;
      Vector l = rr;
      for (std::size_t i = 0; i < size; ++i) {
        const Vector shifted = kHasOrigin ? weights[i] - candidate->origin : weights[i];
        const Vector normalized = shifted * candidate->reciprocal;
        const Vector level = coder.nearest(normalized);
        const Vector residual = normalized - level;
        const Vector weighted = kWeighted ? importances[i] * residual : residual;
        rr = rr + weighted * residual;
        if (kDetail == Detail::Error) continue;
        const Vector weightedLevel = kWeighted ? importances[i] * level : level;
        rl = rl + weighted * level;
        ll = kFuses ? hn::MulAdd(level, level, ll) : ll + weightedLevel * level;
        if (kDetail == Detail::ScaleFit) continue;
        r = r + weighted;
        l = l + weightedLevel;
      }
      sums->rr = rr;
      if (kDetail == Detail::Error) continue;
      sums->rl = rl;
      sums->ll = ll;
      if (kDetail == Detail::ScaleFit) continue;
      sums->r = r;
      sums->l = l;
    }
  }

  template <bool kWeighted>
  void chooseLoops() {
    if (run_.codec.hasOffset()) {
      errorLoop_ = sumUp<AffineCoder<Ties::ToEven>, Detail::Error, true, kWeighted>;
      fitLoop_ = sumUp<AffineCoder<Ties::ToEven>, Detail::LineFit, true, kWeighted>;
      return;
    }
    withCoder(run_.codec, run_.tree, [this]<typename Coder>(const Coder&) {
      errorLoop_ = sumUp<Coder, Detail::Error, false, kWeighted>;
      fitLoop_ = sumUp<Coder, Detail::ScaleFit, false, kWeighted>;
    });
  }

  static constexpr std::size_t kVectors = kRunSize / hn::MaxLanes(Floats());

  Vector weights_[kVectors];
  Vector importances_[kVectors];
  const SearchInput& run_;
  std::size_t size_;
  Loop errorLoop_ = nullptr;
  Loop fitLoop_ = nullptr;
};

}  // namespace quantscope::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
