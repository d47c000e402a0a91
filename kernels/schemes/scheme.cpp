#include "kernels/schemes/scheme.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace quantscope {
namespace {

// These are in the order of their enumerations.
constexpr std::string_view kGroupingNames[] = {"block", "row", "tensor", "tile128"};
constexpr std::string_view kScaleNames[] = {"f32", "f16", "bf16", "e4m4", "e4m3", "e8m0", "none"};
constexpr struct {
  std::string_view name;
  std::string_view title;
  std::string_view description;
} kFlagTexts[] = {
    {"asym", "Asymmetric",
     "Store an offset beside each scale, so that the levels span the block's own range."},
    {"nested", "Quantized scales", "Quantize the scales too, to one byte each."},
    {"search", "Best scales",
     "Try many scales for each block and store the best. Slower, and never worse."},
    {"fit", "Fitted levels", "Fit the levels to each tensor, and store them with it."},
    {"tiled", "Tiled order", "Order the blocks in the tiles that the k-bit matrix kernels read."},
    {"planar", "Separate planes",
     "Store codes and scales apart, as compressed-tensors does, not in ggml's records."},
    {"scaled", "Tensor scale",
     "Store the scales relative to one of the whole tensor, so that they use all their range."}};
static_assert(std::size(kFlagTexts) == std::size(kFlags));

template <typename T>
bool offers(const std::vector<T>& choices, T choice) {
  return std::find(choices.begin(), choices.end(), choice) != choices.end();
}

bool isUsableCodebook(std::vector<float> levels, int bits) {
  const auto inRange = [](float level) { return std::abs(level) <= 1; };
  if (levels.size() != 1U << bits || !std::all_of(levels.begin(), levels.end(), inRange))
    return false;
  std::sort(levels.begin(), levels.end());
  return std::adjacent_find(levels.begin(), levels.end()) == levels.end();
}

}  // namespace

bool BlockRule::accepts(int size) const { return nearest(size) == size; }

int BlockRule::nearest(int size) const {
  size = std::clamp(size, smallest, largest);
  if (!powersOfTwo) return (size + step / 2) / step * step;
  const auto below = static_cast<int>(std::bit_floor(static_cast<unsigned>(size)));
  return size - below < below / 2 ? below : 2 * below;
}

void Scheme::set(Flag flag, bool on) {
  const unsigned bit = 1U << static_cast<int>(flag);
  flags = on ? flags | bit : flags & ~bit;
}

Scheme defaultScheme(const SchemeType& type) {
  const Grouping grouping = type.groupings.front();
  return {.type = &type,
          .grouping = grouping,
          .blockSize = grouping == Grouping::Block ? type.block.preferred : 0,
          .scale = type.scales.front()};
}

Scheme nearestScheme(Scheme wanted) {
  const SchemeType& type = *wanted.type;
  Scheme scheme = defaultScheme(type);
  if (offers(type.groupings, wanted.grouping)) scheme.grouping = wanted.grouping;
  if (scheme.grouping != Grouping::Block) {
    scheme.blockSize = 0;
  } else {
    scheme.blockSize =
        wanted.blockSize > 0 ? type.block.nearest(wanted.blockSize) : type.block.preferred;
  }
  if (offers(type.scales, wanted.scale)) scheme.scale = wanted.scale;
  for (const Flag flag : type.flags) scheme.set(flag, wanted.has(flag));
  if (scheme.has(Flag::Nested)) scheme.scale = type.scales.front();
  if (scheme.has(Flag::Tiled)) scheme.blockSize = type.block.preferred;
  if (type.takesCodebook && !scheme.has(Flag::Fit) &&
      isUsableCodebook(wanted.codebook, type.bits)) {
    scheme.codebook = std::move(wanted.codebook);
  }
  return scheme;
}

std::string toString(const Scheme& scheme) {
  const Scheme plain = defaultScheme(*scheme.type);
  std::string text = scheme.type->name;
  if (scheme.grouping != plain.grouping || scheme.blockSize != plain.blockSize) {
    text += ':';
    text += scheme.grouping == Grouping::Block ? "b" + std::to_string(scheme.blockSize)
                                               : std::string(toString(scheme.grouping));
  }
  for (const Flag flag : kFlags) {
    if (scheme.has(flag)) text.append(":").append(toString(flag));
  }
  if (scheme.scale != plain.scale) text.append(":scale=").append(toString(scheme.scale));
  for (std::size_t i = 0; i < scheme.codebook.size(); ++i) {
    text += fmt::format("{}{}", i == 0 ? ":levels=" : ",", scheme.codebook[i]);
  }
  return text;
}

std::string_view toString(Grouping grouping) { return kGroupingNames[static_cast<int>(grouping)]; }
std::string_view toString(ScaleType scale) { return kScaleNames[static_cast<int>(scale)]; }
std::string_view toString(Flag flag) { return kFlagTexts[static_cast<int>(flag)].name; }
std::string_view titleOf(Flag flag) { return kFlagTexts[static_cast<int>(flag)].title; }
std::string_view describe(Flag flag) { return kFlagTexts[static_cast<int>(flag)].description; }

}  // namespace quantscope
