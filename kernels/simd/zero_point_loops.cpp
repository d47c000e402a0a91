#include "kernels/simd/zero_point_loops.h"

#include <algorithm>

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/zero_point_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace quantscope::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr std::size_t kMostLanes = 16;
using Floats = hn::CappedTag<float, kMostLanes>;
using Integers = hn::RebindToSigned<Floats>;
using Bytes = hn::Rebind<std::uint8_t, Floats>;
using Vector = hn::Vec<Floats>;

/// As ZeroPointGrid::levelOfRatio.
HWY_INLINE Vector nearestLevels(Vector ratios, Vector lowest, Vector highest) {
  const Vector rounder = hn::Set(Floats(), kRounder);
  return hn::Sub(hn::Add(hn::Min(hn::Max(ratios, lowest), highest), rounder), rounder);
}

ZeroPointGrid searchGrids(const ZeroPointTrials& trials, const float* weights,
                          const float* importances, std::size_t count) {
  constexpr std::size_t kRoom = ZeroPointTrials::kMost + kMostLanes;
  float scales[kRoom];
  float zeros[kRoom];
  float errors[kRoom];
  for (std::size_t i = 0; i < kRoom; ++i) {
    const ZeroPointGrid& grid = trials[std::min(i, trials.size() - 1)];
    scales[i] = grid.scale.value;
    zeros[i] = grid.zero;
  }
  const Floats floats;
  for (std::size_t first = 0; first < trials.size(); first += hn::Lanes(floats)) {
    const Vector scale = hn::LoadU(floats, scales + first);
    const Vector lowest = hn::Neg(hn::LoadU(floats, zeros + first));
    const Vector highest = hn::Add(hn::Set(floats, trials[0].top), lowest);
    Vector sum = hn::Zero(floats);
    for (std::size_t i = 0; i < count; ++i) {
      const Vector ratio = hn::Div(hn::Set(floats, weights[i]), scale);
      const Vector error = hn::Sub(ratio, nearestLevels(ratio, lowest, highest));
      sum = hn::Add(sum, hn::Mul(hn::Set(floats, importances[i]), hn::Mul(error, error)));
    }
    hn::StoreU(sum, floats, errors + first);
  }
  return trials.best(errors);
}

void encodeOnGrid(const ZeroPointGrid& grid, const float* weights, std::size_t count,
                  std::uint8_t* codes) {
  const Floats floats;
  // Only a block of zeros has no scale.
  const Vector scale = hn::Set(floats, grid.scale.value == 0 ? 1 : grid.scale.value);
  const Vector lowest = hn::Set(floats, -grid.zero);
  const Vector highest = hn::Set(floats, grid.top - grid.zero);
  for (std::size_t i = 0; i < count; i += hn::Lanes(floats)) {
    const Vector levels =
        nearestLevels(hn::Div(hn::LoadU(floats, weights + i), scale), lowest, highest);
    const auto whole = hn::ConvertTo(Integers(), hn::Sub(levels, lowest));
    hn::StoreU(hn::DemoteTo(Bytes(), whole), Bytes(), codes + i);
  }
}

void decodeOnGrid(float scale, float zero, const std::uint8_t* codes, std::size_t count,
                  float* out) {
  const Floats floats;
  std::size_t i = 0;
  for (; i + hn::Lanes(floats) <= count; i += hn::Lanes(floats)) {
    const Vector own =
        hn::ConvertTo(floats, hn::PromoteTo(Integers(), hn::LoadU(Bytes(), codes + i)));
    hn::StoreU(hn::Mul(hn::Sub(own, hn::Set(floats, zero)), hn::Set(floats, scale)), floats,
               out + i);
  }
  for (; i < count; ++i) out[i] = (static_cast<float>(codes[i]) - zero) * scale;
}

ZeroPointLoops zeroPointLoopsOfTarget() { return {searchGrids, encodeOnGrid, decodeOnGrid}; }

}  // namespace quantscope::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quantscope::simd {

HWY_EXPORT(zeroPointLoopsOfTarget);

ZeroPointLoops zeroPointLoops() { return HWY_DYNAMIC_DISPATCH(zeroPointLoopsOfTarget)(); }

}  // namespace quantscope::simd
#endif
