#include "engine/planner/soundness.h"

#include <algorithm>
#include <cmath>

namespace quantscope {
namespace {

/// The answer is not measured, so it aims this far below the limit.
constexpr double kSoundMargin = 0.85;

/// A prediction is off partly by a factor, and partly because coarse schemes harm more than their
/// squared error. So the ratio is taken to approach 1 with the root of the divergence.
double lossToExpect(const Anchor& anchor, double divergence) {
  if (anchor.ratio() <= 1) return divergence / anchor.ratio();
  const double nearness = std::min(1.0, std::sqrt(divergence / anchor.divergence));
  return divergence / std::lerp(1.0, anchor.ratio(), nearness);
}

}  // namespace

std::optional<std::int64_t> leastSoundBytes(const Planner& planner, const Anchor& anchor,
                                            double besides) {
  const double left = kSoundMargin * soundLimitOf(anchor.figure) - besides;
  if (left <= 0) return std::nullopt;
  const double loss = lossToExpect(anchor, left);
  const Cost cost = planner.plan({.divergence = loss}).cost;
  return cost.loss <= loss ? std::optional(cost.bytes + planner.overhead()) : std::nullopt;
}

}  // namespace quantscope
