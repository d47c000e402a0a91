#pragma once

#include "kernels/numbers/scale_types.h"

namespace quantscope {

/// How a weight, once divided by its scale, becomes a code.
enum class Coding {
  Affine,      ///< The nearest integer.
  Codebook,    ///< The nearest entry of a table.
  SmallFloat,  ///< The nearest float of 8 bits or fewer.
  Cast,        ///< The weight itself, in another floating-point type, with no scale.
};

/// Which integer is the nearest when two are.
enum class Ties { ToEven, Up, AwayFromZero };

enum class Levels {
  None,
  NormalQuantiles,
  NormalFloat,
  Fp4,
  E2M1,
  NonLinear,
  Binary,         ///< −1 and 1.
  Ternary,        ///< −1, 0 and 1.
  TernaryAndTwo,  ///< −1, 0, 1 and 2.
};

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
  Runs,             ///< In runs of 16, wherever a super-block's record has them.

  // Those of the plain records, which codec/record_codes.h defines.

  SingleBits,    ///< One to a bit, least significant first.
  SplitPairs,    ///< For each 128 codes, byte j holds codes j, j + 32, j + 64 and j + 96.
  Digits,        ///< Up to five to a byte, as digits in base 3.
  ShortNibbles,  ///< Byte j holds codes j and j + 8.
};

/// The choices of a table row whose weights decode to level × scale + offset. They are read by
/// kernels/codec, and mean nothing to a family that does not use it.
struct Format {
  Coding coding = Coding::Affine;
  ScaleRule rule = ScaleRule::Magnitude;
  Packing packing = Packing::BitStream;
  Ties ties = Ties::ToEven;
  Levels levels = Levels::None;
  ScaleType castTo = ScaleType::None;
  int mantissaBits = 0;  ///< Of a small float.
  /// Each block is one record of scale and codes, instead of a record in each of several planes.
  bool interleaved = false;

  // The conventions of some upstream encoders, which equal bytes depend on.

  /// Codes are chosen against the scale before its rounding.
  bool unroundedScale = false;
  /// Weights are divided by the scale, not multiplied by its reciprocal.
  bool divides = false;
  /// Of equal peaks the first counts, zeros keep their sign, and a tiny scale rounds to zero.
  bool followsGgml = false;
  bool zeroBlockGetsCodeZero = false;
  bool twosComplement = false;
  bool bigEndianScale = false;

  bool operator==(const Format&) const = default;
};

}  // namespace quantscope
