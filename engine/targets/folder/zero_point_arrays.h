#pragma once

#include <span>

#include "engine/analysis/results.h"
#include "engine/io/byte_source.h"
#include "kernels/schemes/layout.h"

/// What the folders with whole zero points have in common.
namespace quantscope {

/// Whether it is one of intN, in any form, or of uintN.
bool isPlainInteger(const Scheme& scheme);

/// Why a scheme is stored as another, if it is.
constexpr const char* kWholeZeroPoints = "this format stores whole zero points, not free offsets";

/// `asym` becomes uintN. Any other scheme stays.
Scheme withoutFreeOffsets(const Scheme& scheme);

/// With the size that it has where zero points are as wide as codes, and not a byte each.
Assignment withPackedZeroPoints(Assignment assignment);

/// A byte for each block, row after row. A symmetric scheme has its zero in the middle.
Extent zeroPointsOf(const Layout& layout, std::span<const Extent> planes);

/// The same as words of [blocks of a row, rows · bits / 32], each less `lowering`.
Extent zeroPointWordsOf(const Layout& layout, std::span<const Extent> planes, int lowering);

}  // namespace quantscope
