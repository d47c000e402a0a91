// Turns levels into a Codebook. Each upstream draws the line between two levels in its own way, and
// equal bytes depend on the last bit of it.

#include <algorithm>
#include <numeric>

#include "kernels/codec/codec_of.h"
#include "kernels/schemes/codebook.h"

namespace quantscope {
namespace {

/// Numbers the floats in ascending order.
std::int64_t ordinalOf(float value) {
  const std::int64_t magnitude = bitsOf(value) & ~kSignBit;
  return std::signbit(value) ? -magnitude : magnitude;
}

float floatAt(std::int64_t ordinal) {
  return floatOf(static_cast<std::uint32_t>(std::abs(ordinal)) | (ordinal < 0 ? kSignBit : 0));
}

/// The largest value that goes to `lower` by its distances as f32, which rounding moves off the
/// midpoint.
float lastNearer(float lower, float upper, bool lowerWinsTies) {
  std::int64_t nearer = ordinalOf(lower);
  std::int64_t farther = ordinalOf(upper);
  while (farther - nearer > 1) {
    const std::int64_t middle = nearer + (farther - nearer) / 2;
    const float below = floatAt(middle) - lower;
    const float above = upper - floatAt(middle);
    (below < above || (below == above && lowerWinsTies) ? nearer : farther) = middle;
  }
  return floatAt(nearer);
}

/// bitsandbytes compares the magnitude with these, which are not all midpoints.
float fp4Threshold(std::size_t rank) {
  constexpr float kMagnitudes[] = {0,           0.00260417F, 0.0859375F, 0.20833333F,
                                   0.29166667F, 0.4166667F,  0.583333F,  0.8333333F};
  return rank > 7 ? kMagnitudes[rank - 7] : floatAt(ordinalOf(-kMagnitudes[7 - rank]) - 1);
}

}  // namespace

Codebook codebookOf(const Scheme& scheme, std::span<const float> levels) {
  if (levels.empty()) levels = levelsOf(scheme);
  std::vector<std::uint8_t> codes(levels.size());
  std::iota(codes.begin(), codes.end(), 0);
  std::stable_sort(codes.begin(), codes.end(), [&](int a, int b) {
    return levels[a] == levels[b] ? std::signbit(levels[a]) > std::signbit(levels[b])
                                  : levels[a] < levels[b];
  });
  const auto same = [&](int a, int b) { return bitsOf(levels[a]) == bitsOf(levels[b]); };
  codes.erase(std::unique(codes.begin(), codes.end(), same), codes.end());

  Codebook book;
  std::fill_n(book.thresholds, Codebook::kCapacity, INFINITY);
  for (std::size_t rank = 0; rank < codes.size(); ++rank) {
    book.codes[rank] = codes[rank];
    const float level = book.levels[rank] = levels[codes[rank]];
    if (rank + 1 == codes.size()) break;
    const float next = levels[codes[rank + 1]];
    const Levels kind = scheme.type->format.levels;
    if (kind == Levels::Fp4) {
      book.thresholds[rank] = fp4Threshold(rank);
    } else if (kind == Levels::NormalFloat) {
      book.thresholds[rank] = (level + next) / 2;
    } else {
      book.thresholds[rank] = lastNearer(level, next, codes[rank] < codes[rank + 1]);
    }
  }
  return book;
}

}  // namespace quantscope
