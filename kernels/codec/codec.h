#pragma once

#include "kernels/codec/bits.h"
#include "kernels/schemes/format.h"

namespace quantscope {

/// A scheme reduced to plain numbers, for the inner loops.
struct Codec : Format {
  ScaleType scaleType = ScaleType::F32;
  int bits = 0;
  float low = 0;  ///< The outermost levels that the encoder writes.
  float high = 0;
  int bias = 0;  ///< An affine code is its level plus this.

  QS_INLINE bool hasOffset() const { return rule == ScaleRule::Span; }
};

/// Up to 32 levels in ascending order. A value's rank is the number of thresholds that it exceeds.
struct Codebook {
  static constexpr int kCapacity = 32;
  float thresholds[kCapacity] = {};  ///< Infinite from the last level on.
  float levels[kCapacity] = {};
};

/// How one block's weights become levels, and its levels become weights again.
struct Step {
  float scale = 0;
  float offset = -0.0F;  ///< Adding negative zero changes nothing, not even a zero's sign.
  float origin = 0;
  float divisor = 1;
  float reciprocal = 0;
  bool divides = false;

  QS_INLINE float normalize(float weight) const {
    return divides ? (weight - origin) / divisor : (weight - origin) * reciprocal;
  }
  QS_INLINE float decode(float level) const { return level * scale + offset; }
};

struct Coded {
  std::uint32_t code = 0;
  float level = 0;
};

QS_INLINE Coded affineCode(const Codec& codec, float normalized) {
  const float sum = clampTo(normalized, codec.low, codec.high) + kRounder;
  return {bitsOf(sum) - bitsOf(kRounder) + static_cast<std::uint32_t>(codec.bias), sum - kRounder};
}

QS_INLINE Coded codebookCode(const Codec& codec, const Codebook& book, float normalized) {
  std::uint32_t rank = 0;
  for (std::uint32_t half = 1U << (codec.bits - 1); half != 0; half /= 2) {
    if (normalized > book.thresholds[rank + half - 1]) rank += half;
  }
  return {rank, book.levels[rank]};
}

QS_INLINE Coded codeOf(const Codec& codec, const Codebook& book, float normalized) {
  return codec.coding == Coding::Affine ? affineCode(codec, normalized)
                                        : codebookCode(codec, book, normalized);
}

/// What fills up a block's last word or byte: k-bit encodes the missing weights as zeros.
QS_INLINE std::uint32_t paddingCode(const Codec& codec, const Codebook& book, const Step& step) {
  return codec.packing == Packing::BitPlanes ? codeOf(codec, book, step.normalize(0)).code : 0;
}

/// Within this band, sums of squares neither overflow nor vanish in f32. The fast paths sum in
/// double precision where weights or errors leave it.
QS_INLINE bool squaresSafely(float magnitude) {
  return magnitude == 0 || (magnitude >= 0x1p-40F && magnitude <= 0x1p40F);
}

}  // namespace quantscope
