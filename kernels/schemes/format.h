#pragma once

namespace quantscope {

/// How a scale is stored.
enum class ScaleType { F32, F16, BF16, E4M4 };

/// How a weight, once divided by its scale, becomes a code.
enum class Coding {
  Affine,    ///< The nearest integer.
  Codebook,  ///< The nearest entry of a table.
};

/// How a block's weights decide its scale.
enum class ScaleRule {
  SignedPeak,  ///< The weight of largest magnitude lands on the most negative level.
  Magnitude,   ///< The largest magnitude lands on the highest level.
  Span,        ///< With an offset: the smallest and largest weight land on the outermost levels.
};

/// How codes lie in their bytes.
enum class Packing {
  BitStream,  ///< One after another, least significant bit first.
  BitPlanes,  ///< For each 32 weights, one word of their first bits, one of their second, and so
              ///< on.
};

/// What the back ends need to know of a table row. Nothing outside `kernels/` reads it.
struct Format {
  Coding coding = Coding::Affine;
  ScaleRule rule = ScaleRule::Magnitude;
  Packing packing = Packing::BitStream;
  /// Codes are chosen against the scale before its rounding. That is worse, but some origins do it.
  bool unroundedScale = false;
  /// Weights are divided by the scale, not multiplied by its reciprocal.
  bool divides = false;
};

}  // namespace quantscope
