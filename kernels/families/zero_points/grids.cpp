#include "kernels/families/zero_points/grids.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace quantscope {
namespace {

/// Never zero, and small enough for `top` steps to stay finite.
StoredScale storedStepOf(ScaleType type, float wanted, float top) {
  StoredScale scale = roundScale(type, std::min(wanted, FLT_MAX / top));
  if (scale.value == 0) return {1, scaleValue(type, 1), ScaleStatus::TooSmall};
  while (!isFinite(scale.value * top)) scale = stepOutward(type, scale, -1);
  if (wanted > FLT_MAX / top) scale.status = ScaleStatus::TooLarge;
  return scale;
}

}  // namespace

ZeroPointTrials::ZeroPointTrials(const Scheme& scheme, Extrema range) : type_(scheme.scale) {
  const auto count = static_cast<float>(1 << scheme.type->bits);
  const float top = count - 1;
  range.include(0);
  if (range.magnitude() == 0) {
    grids_[size_++] = {{.status = ScaleStatus::Zero}, count / 2, top};
    return;
  }
  const double span = static_cast<double>(range.high) - range.low;
  const auto step = static_cast<float>(span / top);
  const auto zero = static_cast<float>(-range.low / span * top);
  grids_[size_++] = {storedStepOf(type_, step, top), zero + kRounder - kRounder, top};
  if (!scheme.has(Flag::Search)) return;

  // This project's own empirical choice. The first step is wider than the rule's.
  constexpr float kLevelsPerNarrowing = 0.6F;
  const float wholes[] = {std::floor(zero), std::ceil(zero)};
  for (int narrowing = -1; size_ < kMost; ++narrowing) {
    const float reach = 1 + kLevelsPerNarrowing * static_cast<float>(narrowing) / count;
    const StoredScale scale = storedStepOf(type_, step / reach, top);
    for (const float whole : wholes) grids_[size_++] = {scale, whole, top};
  }
}

ZeroPointGrid ZeroPointTrials::best(const float* errors) const {
  const auto errorOf = [&](std::size_t trial) {
    const double scale = grids_[trial].scale.value;
    return errors[trial] * scale * scale;
  };
  std::size_t chosen = 0;
  for (std::size_t trial = 1; trial < size_; ++trial) {
    if (errorOf(trial) < errorOf(chosen)) chosen = trial;
  }
  const ZeroPointGrid& grid = grids_[chosen];
  if (grid.zero > 0) return grid;
  // A negative scale gives the same levels with the zero point at the other end.
  const StoredScale negated = roundScale(type_, -grid.scale.value);
  return {{negated.bits, negated.value, grid.scale.status}, grid.top, grid.top};
}

}  // namespace quantscope
