#include "kernels/schemes/codec_of.h"

#include <algorithm>
#include <limits>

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

/// The largest value whose f32 distance from `lower` is no more than that from `upper`. Rounding
/// makes this differ from the midpoint, and k-bit's bytes depend on it.
float lastNearer(float lower, float upper) {
  std::int64_t nearer = ordinalOf(lower);
  std::int64_t farther = ordinalOf(upper);
  while (farther - nearer > 1) {
    const std::int64_t middle = nearer + (farther - nearer) / 2;
    const float value = floatAt(middle);
    (value - lower <= upper - value ? nearer : farther) = middle;
  }
  return floatAt(nearer);
}

}  // namespace

Codec codecOf(const Scheme& scheme) {
  Codec codec{scheme.type->format, scheme.scale, scheme.type->bits};
  const int count = 1 << codec.bits;
  if (codec.coding == Coding::Codebook) {
    codec.low = -1;
    codec.high = 1;
    return codec;
  }
  if (scheme.has(Flag::Asymmetric)) codec.rule = ScaleRule::Span;
  codec.bias = codec.hasOffset() ? 0 : count / 2;
  codec.low = static_cast<float>(-codec.bias);
  codec.high = static_cast<float>(count - 1 - codec.bias);
  return codec;
}

Codebook codebookOf(const Scheme& scheme) {
  const std::span<const float> levels = levelsOf(scheme);
  Codebook book;
  std::fill_n(book.thresholds, Codebook::kCapacity, std::numeric_limits<float>::infinity());
  std::copy(levels.begin(), levels.end(), book.levels);
  for (std::size_t i = 1; i < levels.size(); ++i) {
    book.thresholds[i - 1] = lastNearer(levels[i - 1], levels[i]);
  }
  return book;
}

LevelTable levelTableOf(const Scheme& scheme) {
  const Codec codec = codecOf(scheme);
  const std::span<const float> levels = levelsOf(scheme);
  LevelTable table = {};
  for (int code = 0; code < 1 << codec.bits; ++code) {
    table[code] = levels.empty() ? static_cast<float>(code - codec.bias) : levels[code];
  }
  return table;
}

}  // namespace quantscope
