#include "kernels/codec/codec_of.h"

#include <algorithm>
#include <bit>

#include "kernels/codec/breadth.h"
#include "kernels/schemes/codebook.h"

namespace quantscope {
namespace {

void setLevelRange(Codec& codec, const Scheme& scheme) {
  const int count = 1 << codec.bits;
  if (codec.coding == Coding::SmallFloat) {
    codec.smallFloat = smallFloatOf(codec.bits, codec.mantissaBits);
    codec.high = codec.smallFloat.largest;
    codec.low = -codec.high;
  } else if (codec.coding == Coding::Codebook) {
    const std::span<const float> usual = levelsOf(*scheme.type);
    const std::span<const float> own = levelsOf(scheme);
    codec.low = *std::min_element(usual.begin(), usual.end());
    codec.high = *std::max_element(usual.begin(), usual.end());
    codec.permutes = !std::is_sorted(own.begin(), own.end());
  } else {
    codec.bias = codec.hasOffset() ? 0 : count / 2;
    codec.high = static_cast<float>(count - 1 - codec.bias);
    codec.low = codec.rule == ScaleRule::Magnitude ? -codec.high : static_cast<float>(-codec.bias);
  }
  if (codec.low != 0) codec.perLow = 1 / codec.low;
}

void prepareSearch(Codec& codec, const Scheme& scheme) {
  // A search keeps the upstream layout, but takes the nearest level to the scale as stored.
  codec.ties = Ties::ToEven;
  codec.unroundedScale = codec.divides = codec.followsGgml = codec.zeroBlockGetsCodeZero = false;
  codec.evenBreadth = breadthOf(scheme, codec, false);
  codec.weightedBreadth = breadthOf(scheme, codec, true);
  if (codec.coding == Coding::SmallFloat) {
    // One octave holds every way in which the weights can fall between floats.
    codec.leastReach = 0.54F;
    codec.mostReach = 1.08F;
    return;
  }
  if (codec.levels == Levels::Ternary || codec.levels == Levels::TernaryAndTwo) {
    // So few levels lie best near the bulk of a block, whose peak is then far outside them.
    codec.leastReach = 1;
    codec.mostReach = codec.levels == Levels::Ternary ? 4.2F : 3.4F;
    return;
  }
  // The longer a block, the further out its peak lies, and the more it pays to clip.
  // The numbers are empirical, as those of search.h are.
  constexpr unsigned kUsualRow = 4096;
  const unsigned size = scheme.blockSize > 0 ? scheme.blockSize : kUsualRow;
  const auto doublings = static_cast<float>(std::bit_width(std::clamp(size, 32U, kUsualRow) / 64));
  const auto levels = static_cast<float>(1 << (codec.bits - 1));
  codec.leastReach = 1 - std::clamp(1.5F / levels, 0.1F, 0.25F);
  codec.mostReach = 1 + (2 + doublings * (codec.hasOffset() ? 0.7F : 0.8F)) / levels;
}

}  // namespace

Format formatOf(const Scheme& scheme) {
  Format format = scheme.type->format;
  if (scheme.has(Flag::Asymmetric)) format.rule = ScaleRule::Span;
  if (scheme.has(Flag::Nested)) {
    format.unroundedScale = true;
    // A nested scale is seldom exactly zero, so only the level zero gives a block its zeros back.
    format.zeroBlockGetsCodeZero = false;
  }
  if (scheme.has(Flag::Scaled)) format.rule = ScaleRule::TwoLevel;
  if (scheme.has(Flag::Planar)) {
    format.packing = Packing::BitStream;
    format.interleaved = false;
  }
  return format;
}

Codec codecOf(const Scheme& scheme) {
  Codec codec{formatOf(scheme), scheme.scale, scheme.type->bits};
  if (codec.coding == Coding::Cast) return codec;
  codec.nested = scheme.has(Flag::Nested);
  setLevelRange(codec, scheme);
  // A tensor-wide scale is searched once, when the tensor is fitted.
  const bool searches = scheme.has(Flag::Search) && scheme.grouping != Grouping::Tensor;
  codec.effort = (searches ? 1 : 0) + (scheme.type->alwaysSearches ? 1 : 0);
  if (codec.effort > 0) prepareSearch(codec, scheme);
  return codec;
}

LevelTable levelTableOf(const Scheme& scheme, std::span<const float> levels) {
  const Codec codec = codecOf(scheme);
  if (levels.empty()) levels = levelsOf(scheme);
  LevelTable table = {};
  std::copy(levels.begin(), levels.end(), table.begin());
  if (codec.coding != Coding::Affine && codec.coding != Coding::SmallFloat) return table;
  for (std::uint32_t code = 0; code < 1U << codec.bits; ++code) {
    table[code] = storedLevel(codec, code);
  }
  return table;
}

std::vector<float> codecLevels(const Scheme& scheme, std::span<const float> stored) {
  const LevelTable table = levelTableOf(scheme, stored);
  return {table.begin(), table.begin() + codecOf(scheme).codeCount()};
}

int codecCost(const Scheme& scheme) {
  // A search takes 10 to 40 times as long as a rule.
  constexpr int kSearchCost = 16;
  return std::max(1, kSearchCost * codecOf(scheme).effort);
}

}  // namespace quantscope
