#pragma once

#include "kernels/schemes/format.h"

// w ≈ level[code] · scale + offset. This folder has that arithmetic for the scalar code and the
// GPU. kernels/simd repeats it for vectors, with these constants, so change both together.

namespace quantscope {

constexpr int kMostCandidates = 32;

/// How many candidates a search tries for each block.
struct Breadth {
  int fits = 0;           ///< Scales of any precision, each refitted by least squares.
  int stored = 0;         ///< Scales that the format can hold, by their true error.
  int inward = 0;         ///< So many of those step down from the start, where they are few.
  bool bothEnds = false;  ///< The peak is tried on the highest level as well as on the lowest.

  bool operator==(const Breadth&) const = default;
};

/// A scheme reduced to plain numbers, for the inner loops.
struct Codec : Format {
  ScaleType scaleType = ScaleType::F32;
  int bits = 0;
  float low = 0;  ///< The outermost levels that the encoder writes.
  float high = 0;
  float perLow = 0;  ///< 1 / low.
  int bias = 0;      ///< An affine rank is its level plus this.
  SmallFloat smallFloat;
  bool nested = false;
  bool permutes = false;  ///< The codebook's codes are not in the order of their levels.

  int effort = 0;  ///< Zero to follow the rule; above, how widely to search.
  /// Where a search looks: the peak weight lands on these multiples of the outermost level.
  float leastReach = 1;
  float mostReach = 1;
  Breadth evenBreadth;  ///< Where all weights matter alike.
  Breadth weightedBreadth;

  QS_INLINE Breadth breadth(bool weighted) const {
    return weighted ? weightedBreadth : evenBreadth;
  }
  QS_INLINE bool hasOffset() const { return rule == ScaleRule::Span; }
  QS_INLINE int codeCount() const { return packing == Packing::Digits ? 3 : 1 << bits; }
  bool operator==(const Codec&) const = default;
};

/// Up to 32 levels in ascending order. A value's rank is the number of thresholds that it exceeds.
struct Codebook {
  static constexpr int kCapacity = 32;
  float thresholds[kCapacity] = {};  ///< Infinite from the last level on.
  float levels[kCapacity] = {};
  std::uint8_t codes[kCapacity] = {};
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

/// The inner loops know a level by its rank. `storedCode` says what is written for it.
struct Coded {
  std::uint32_t rank = 0;
  float level = 0;
};

/// The float just below one half: adding a whole half would round 0.49999997 up to 1.
constexpr float kAlmostHalf = 0x1.FFFFFEp-2F;

QS_INLINE Coded affineCode(const Codec& codec, float normalized) {
  const auto bias = static_cast<float>(codec.bias);
  if (codec.ties == Ties::Up) normalized = floorf(normalized + (bias + 0.5F)) - bias;
  if (codec.ties == Ties::AwayFromZero) {
    normalized = truncf(normalized + copysignf(kAlmostHalf, normalized));
  }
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

QS_INLINE Coded smallFloatCode(const SmallFloat& type, float normalized) {
  float magnitude = 0;
  const std::uint32_t code = type.round(fabsf(normalized), magnitude);
  return {code + (bitsOf(normalized) >> 31 << (type.bits - 1)), copysignf(magnitude, normalized)};
}

QS_INLINE Coded codeOf(const Codec& codec, const Codebook& book, float normalized) {
  if (codec.coding == Coding::Affine) return affineCode(codec, normalized);
  return codec.coding == Coding::Codebook ? codebookCode(codec, book, normalized)
                                          : smallFloatCode(codec.smallFloat, normalized);
}

QS_INLINE std::uint32_t storedCode(const Codec& codec, const Codebook& book, std::uint32_t rank) {
  if (codec.permutes) return book.codes[rank];
  return codec.twosComplement ? rank ^ 0x80U : rank;
}

/// What a stored code stands for, where that takes no codebook.
QS_INLINE float storedLevel(const Codec& codec, std::uint32_t code) {
  if (codec.coding == Coding::SmallFloat) return codec.smallFloat.valueOf(code);
  const std::uint32_t rank = codec.twosComplement ? code ^ 0x80U : code;
  return floatOf(bitsOf(kRounder) + rank - static_cast<std::uint32_t>(codec.bias)) - kRounder;
}

/// The stored code of the level that is nearest to `weight`.
QS_INLINE std::uint32_t encodeWeight(const Codec& codec, const Codebook& book, const Step& step,
                                     float weight) {
  return storedCode(codec, book, codeOf(codec, book, step.normalize(weight)).rank);
}

/// What fills up a block's last word or byte. Upstream encoders take the missing weights as zeros.
QS_INLINE std::uint32_t paddingCode(const Codec& codec, const Codebook& book, const Step& step) {
  return codec.packing == Packing::BitStream ? 0 : encodeWeight(codec, book, step, 0);
}

/// Within this band, sums of squares neither overflow nor vanish in f32. The fast paths sum in
/// double precision where weights or errors leave it.
constexpr float kLeastSafe = 0x1p-40F;
constexpr float kMostSafe = 0x1p40F;

QS_INLINE bool squaresSafely(float magnitude) {
  return magnitude == 0 || (magnitude >= kLeastSafe && magnitude <= kMostSafe);
}

}  // namespace quantscope
