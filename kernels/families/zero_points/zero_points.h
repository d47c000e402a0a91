#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/schemes/family.h"

namespace quantscope {

/// w = (code − zero point) · scale, with a whole zero point for each block or row, as GPTQ, AWQ and
/// compressed-tensors have it. The planes are codes, scales, and a byte for each zero point.
/// The encoder writes no zero point of 0, which GPTQ's files cannot hold.
extern const SchemeFamily kZeroPoints;

inline bool hasZeroPoints(const Scheme& scheme) { return &familyOf(scheme) == &kZeroPoints; }

/// The counterpart of `intN:asym` with whole zero points. N is 2, 3, 4 or 8.
Scheme withZeroPoints(const Scheme& asymmetric);

/// The same weights as code · scale + offset, for code that knows only that form. It shares the
/// plane of codes, and is exact unless the scales have 32 bits.
struct FreeOffsets {
  /// Of some blocks of a tensor, whose planes are given whole.
  FreeOffsets(const Scheme& whole, std::span<const std::byte> storedScales,
              std::span<const std::byte> zeroPoints, Range blocks);

  Scheme scheme;
  std::vector<float> scales;
  std::vector<float> offsets;
};

}  // namespace quantscope
