#include "kernels/codec/breadth.h"

// A search takes as long as it has candidates. These numbers are empirical: with more, the error
// of normal, Student-t and real weights falls little. An important weight makes the error jagged,
// so that twice as many pay.

namespace quantscope {
namespace {

/// In a longer block the peak lies further out, and a search has more ground to cover.
bool hasBlocksUpTo(const Scheme& scheme, int size) {
  return scheme.grouping == Grouping::Block && scheme.blockSize <= size;
}

/// Evenly spaced levels round alike under either sign, so that one end can stand for both. That
/// fails where a block is long enough to fill both of its outermost levels.
bool triesBothEnds(const Scheme& scheme, const Codec& codec) {
  if (codec.rule != ScaleRule::SignedPeak) return false;
  if (codec.coding != Coding::Affine) return true;
  if (codec.packing == Packing::Runs) return false;
  return (codec.bits != 4 && codec.bits != 8) || !hasBlocksUpTo(scheme, 128);
}

Breadth ofGroups(const Codec& codec, int times) {
  if (codec.hasOffset()) return {.fits = 8 * times, .stored = (codec.bits == 4 ? 6 : 8) * times};
  if (codec.coding == Coding::SmallFloat) return {.stored = kMostCandidates};
  if (codec.coding == Coding::Codebook) return {.stored = 12 * times, .inward = 3 * times};
  // Coarse levels gain from clipping the peak, and fine ones from a lucky larger scale.
  return codec.bits == 3 ? Breadth{.stored = 16 * times, .inward = 7 * times}
                         : Breadth{.stored = 14 * times, .inward = 2 * times};
}

Breadth ofE4M4Scales(const Scheme& scheme, const Codec& codec, int times) {
  const bool usualLevels = scheme.codebook.empty() && !scheme.has(Flag::Fit);
  if (!usualLevels || !hasBlocksUpTo(scheme, 32) || codec.bits <= 2) {
    return {.stored = kMostCandidates, .inward = 23};
  }
  if (codec.bits == 3) return {.stored = 16 * times, .inward = 12 * times};
  return {.stored = 12 * times, .inward = (codec.bits == 4 ? 3 : 1) * times};
}

int fitsOf(const Scheme& scheme, const Codec& codec, int times) {
  const bool smooth = codec.coding != Coding::SmallFloat && !codec.hasOffset() && codec.bits >= 3 &&
                      codec.bits <= 4 && scheme.codebook.empty() && hasBlocksUpTo(scheme, 128);
  if (!smooth) return kMostCandidates;
  const bool fewest = codec.coding == Coding::Affine && codec.bits == 4 && scheme.blockSize <= 64;
  return (fewest ? 12 : 16) * times;
}

Breadth ofBlocks(const Scheme& scheme, const Codec& codec, int times) {
  const int fits = fitsOf(scheme, codec, times);
  if (codec.nested) return {.fits = fits, .stored = 8, .inward = 5};
  switch (codec.scaleType) {
    case ScaleType::E4M4:
      return ofE4M4Scales(scheme, codec, times);
    case ScaleType::E8M0:
      return {.stored = 4, .inward = 2};
    case ScaleType::E4M3:
      return {.stored = 16, .inward = 11};
    case ScaleType::BF16:  // The coarser a type, the less a refit says about its best value.
      return {.fits = fits, .stored = 16};
    default:
      return {.fits = fits, .stored = fits < kMostCandidates ? 2 * times : 4};
  }
}

}  // namespace

Breadth breadthOf(const Scheme& scheme, const Codec& codec, bool weighted) {
  const int times = weighted ? 2 : 1;
  Breadth breadth =
      codec.packing == Packing::Runs ? ofGroups(codec, times) : ofBlocks(scheme, codec, times);
  breadth.bothEnds = triesBothEnds(scheme, codec);
  return breadth;
}

}  // namespace quantscope
