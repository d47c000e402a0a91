#pragma once

namespace quantscope {

/// How a scale is stored. E4M4 is k-bit's, E4M3 is FP8, and E8M0 is a power of two.
enum class ScaleType { F32, F16, BF16, E4M4, E4M3, E8M0, None };

/// How a weight, once divided by its scale, becomes a code.
enum class Coding {
  Affine,      ///< The nearest integer.
  Codebook,    ///< The nearest entry of a table.
  SmallFloat,  ///< The nearest float of 8 bits or fewer.
  Cast,        ///< The weight itself, in another floating-point type, with no scale.
};

/// Which integer is the nearest when two are.
enum class Ties { ToEven, Up, AwayFromZero };

enum class Levels { None, NormalQuantiles, NormalFloat, Fp4, E2M1, NonLinear };

/// How a block's weights decide its scale.
enum class ScaleRule {
  SignedPeak,  ///< The weight of largest magnitude lands on the most negative level.
  Magnitude,   ///< The largest magnitude lands on the highest level.
  Span,        ///< With an offset: the smallest and largest weight land on the outermost levels.
  Exponent,    ///< The largest magnitude lands in the octave of the highest level.
  TwoLevel,    ///< As Magnitude, but stored times a factor that the whole tensor shares.
};

/// How codes lie in their bytes.
enum class Packing {
  BitStream,        ///< One after another, least significant bit first.
  BitPlanes,        ///< For each 32 weights, a word of their first bits, one of their second, ...
  HighNibbleFirst,  ///< Two to a byte, the earlier in the high half.
  SplitNibbles,     ///< Byte j holds codes j and j + 16. A word of fifth bits may come first.
};

/// The record of a scheme with two levels of scale: one for 256 weights, and a small integer for
/// each group within them.
enum class SuperBlock { None, Q2K, Q3K, Q4K, Q5K, Q6K, Iq4Xs };

/// What the back ends need to know of a table row. Nothing outside `kernels/` reads it.
struct Format {
  Coding coding = Coding::Affine;
  ScaleRule rule = ScaleRule::Magnitude;
  Packing packing = Packing::BitStream;
  Ties ties = Ties::ToEven;
  Levels levels = Levels::None;
  SuperBlock superBlock = SuperBlock::None;
  ScaleType castTo = ScaleType::None;
  int mantissaBits = 0;  ///< Of a small float.
  /// Each block is one record of scale and codes, instead of a record in each of several planes.
  bool interleaved = false;
  /// There is no rule to follow: the plain name already searches.
  bool alwaysSearches = false;

  // The habits of some origins, which equal bytes depend on.

  /// Codes are chosen against the scale before its rounding.
  bool unroundedScale = false;
  /// Weights are divided by the scale, not multiplied by its reciprocal.
  bool divides = false;
  /// Of equal peaks the first counts, zeros keep their sign, and a tiny scale rounds to zero.
  bool followsGgml = false;
  bool zeroBlockGetsCodeZero = false;
  bool twosComplement = false;
  bool bigEndianScale = false;
};

}  // namespace quantscope
