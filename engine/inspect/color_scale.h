#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

namespace quantscope {

/// Evenly spaced samples of Matplotlib's viridis, as 0xRRGGBB.
inline constexpr std::array<int, 9> kViridis{0x440154, 0x472d7b, 0x3b528b, 0x2c728e, 0x21918c,
                                             0x28ae80, 0x5ec962, 0xaddc30, 0xfde725};

/// Opaque 0xAARRGGBB, from dark at 0 to bright at 1. Shares beyond them get the ends.
inline std::uint32_t magnitudeColor(double share) {
  constexpr int kSteps = kViridis.size() - 1;
  const double position = share > 0 ? std::min(share, 1.0) * kSteps : 0;
  const int below = std::min(static_cast<int>(position), kSteps - 1);
  const auto channel = [&](int shift) {
    const int low = kViridis[below] >> shift & 0xff;
    const int high = kViridis[below + 1] >> shift & 0xff;
    return (low + static_cast<int>((position - below) * (high - low))) << shift;
  };
  return 0xff000000U | channel(16) | channel(8) | channel(0);
}

/// The SQNRs that a map of the model spreads the colours over. The worst is the brightest.
struct SqnrColors {
  double worstDb = std::numeric_limits<double>::infinity();
  double bestDb = -worstDb;

  /// Widens the range to the finite ones of `sqnrs`, but only to 2·median − worst, so that a few
  /// layers with many more bits do not press all others into one colour. It spans at least 1 dB, as
  /// smaller differences are of no consequence.
  void cover(std::vector<double> sqnrs) {
    std::erase_if(sqnrs, [](double sqnr) { return !std::isfinite(sqnr); });
    if (sqnrs.empty()) return;
    std::ranges::sort(sqnrs);
    const double mirrored = 2 * sqnrs[sqnrs.size() / 2] - sqnrs.front();
    worstDb = std::min(worstDb, sqnrs.front());
    bestDb = std::max({bestDb, std::min(sqnrs.back(), mirrored), worstDb + 1});
  }

  std::uint32_t of(double sqnrDb) const {
    return magnitudeColor((bestDb - sqnrDb) / (bestDb - worstDb));
  }
};

}  // namespace quantscope
