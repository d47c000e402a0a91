#include <algorithm>
#include <cfloat>

#include "kernels/fitting/surveyor.h"
#include "kernels/schemes/codec_of.h"

namespace quantscope {
namespace {

/// Tries `change(fit, factor)` for `count` factors that fall from `largest` by `ratio`. The fit as
/// it is goes first, and so stays on a tie.
template <typename Change>
void improve(const Surveyor& surveyor, Fit& fit, int count, float largest, float ratio,
             Change change) {
  std::vector<Fit> trials = {fit};
  for (float factor = largest; std::ssize(trials) <= count; factor *= ratio) {
    Fit& trial = trials.emplace_back(fit);
    change(trial, factor);
    trial.minimum = std::clamp(trial.minimum, -FLT_MAX, FLT_MAX);
    trial.maximum = std::clamp(trial.maximum, -FLT_MAX, FLT_MAX);
  }
  const std::vector<double> errors = surveyor.survey(trials, Survey::Error);
  const auto least = std::min_element(errors.begin(), errors.end());
  // Each term is rounded, so a rival must win by more than they can be off.
  if (*least < errors.front() * 0.99999) fit = trials[least - errors.begin()];
}

}  // namespace

Fit searchTensorScale(const Surveyor& surveyor, Fit fit) {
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
    improve(surveyor, fit, 32, 1.96F, 0.97F, bothEnds);
    return fit;
  }
  improve(surveyor, fit, 14, 1.6F, 0.7F, bothEnds);
  if (hasOffset) {
    improve(surveyor, fit, 8, 2.4F, 0.78F, lowEnd);
    improve(surveyor, fit, 8, 2.4F, 0.78F, highEnd);
  }
  improve(surveyor, fit, 14, 1.35F, 0.955F, bothEnds);
  return fit;
}

}  // namespace quantscope
