#include <algorithm>
#include <cfloat>

#include "kernels/codec/codec_of.h"
#include "kernels/codec/scale_rules.h"
#include "kernels/families/scaled_blocks/scaled_blocks.h"
#include "kernels/schemes/codebook.h"

namespace quantscope {
namespace {

/// Tries `change(fit, factor)` for `count` factors that fall from `largest` by `ratio`. The fit as
/// it is goes first, and so stays on a tie.
template <typename Change>
void improve(const TensorPasses& passes, Fit& fit, int count, float largest, float ratio,
             Change change) {
  std::vector<Fit> trials = {fit};
  for (float factor = largest; std::ssize(trials) <= count; factor *= ratio) {
    Fit& trial = trials.emplace_back(fit);
    change(trial, factor);
    trial.minimum = std::clamp(trial.minimum, -FLT_MAX, FLT_MAX);
    trial.maximum = std::clamp(trial.maximum, -FLT_MAX, FLT_MAX);
  }
  const std::vector<double> errors = passes.sum(trials, Measures::Error);
  const auto least = std::min_element(errors.begin(), errors.end());
  // Each term is rounded, so a trial must win by more than they can be off.
  if (*least < errors.front() * 0.99999) fit = trials[least - errors.begin()];
}

/// Minimises Σ importance · (w − ŵ)² over the range that a tensor-wide scale covers, on a coarse
/// geometric grid and then a fine one. The grids are this project's own empirical choice.
void searchTensorScale(const TensorPasses& passes, Fit& fit) {
  // Ends move towards zero where the weights straddle it, or else towards the middle.
  const float centre = fit.minimum < 0 && fit.maximum > 0 ? 0 : fit.minimum / 2 + fit.maximum / 2;
  const bool hasOffset = codecOf(fit.scheme).hasOffset();
  const float pivot = hasOffset ? centre : 0;
  const auto lowEnd = [&](Fit& trial, float by) {
    trial.minimum = pivot + (trial.minimum - pivot) * by;
  };
  const auto highEnd = [&](Fit& trial, float by) {
    trial.maximum = pivot + (trial.maximum - pivot) * by;
  };
  const auto bothEnds = [&](Fit& trial, float by) {
    lowEnd(trial, by);
    highEnd(trial, by);
  };

  if (codecOf(fit.scheme).coding == Coding::SmallFloat) {
    // Clipping seldom helps floats; one octave up holds every way to fall between them.
    return improve(passes, fit, 32, 1.96F, 0.97F, bothEnds);
  }
  improve(passes, fit, 14, 1.6F, 0.7F, bothEnds);
  if (hasOffset) {
    improve(passes, fit, 8, 2.4F, 0.78F, lowEnd);
    improve(passes, fit, 8, 2.4F, 0.78F, highEnd);
  }
  improve(passes, fit, 14, 1.35F, 0.955F, bothEnds);
}

}  // namespace

void fitScaledBlocks(Fit& fit, const TensorPasses& passes) {
  const Scheme& scheme = fit.scheme;
  if (scheme.grouping == Grouping::Tensor && scheme.has(Flag::Search)) {
    return searchTensorScale(passes, fit);
  }
  const float magnitude = Extrema{fit.minimum, fit.maximum}.magnitude();
  if (formatOf(scheme).rule == ScaleRule::TwoLevel && magnitude != 0) {
    // NVFP4's global scale, 448 · 6 / max|w|.
    fit.factor = std::min(smallFloatOf(8, 3).largest * codecOf(scheme).high / magnitude, FLT_MAX);
  }
  if (scheme.has(Flag::Nested)) {
    const auto blocks = static_cast<double>(Layout(scheme, fit.matrix).blockCount());
    const double sum = passes.sum({&fit, 1}, Measures::BlockMaxima).front() / fit.perUnit;
    fit.factor = blocks == 0 ? 0 : static_cast<float>(sum / blocks);
  }
  if (scheme.has(Flag::Fit)) {
    const std::span<const float> usual = levelsOf(*scheme.type);
    fit.levels.assign(usual.begin(), usual.end());
    fit.levels = fitCodebook(passes, fit);
  }
}

}  // namespace quantscope
