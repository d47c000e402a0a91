#include "kernels/schemes/scheme.h"

#include <algorithm>
#include <cstdint>

namespace quantscope {
namespace {

template <typename T>
bool offers(const std::vector<T>& choices, T choice) {
  return std::find(choices.begin(), choices.end(), choice) != choices.end();
}

}  // namespace

bool BlockRule::accepts(int size) const { return nearest(size) == size; }

int BlockRule::nearest(int size) const {
  return (std::clamp(size, smallest, largest) + step / 2) / step * step;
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
  return text;
}

std::string_view toString(Grouping grouping) {
  switch (grouping) {
    case Grouping::Block:
      return "block";
    case Grouping::Row:
      return "row";
    case Grouping::Tensor:
      return "tensor";
  }
  return {};
}

std::string_view toString(ScaleType scale) {
  switch (scale) {
    case ScaleType::F32:
      return "f32";
    case ScaleType::F16:
      return "f16";
    case ScaleType::BF16:
      return "bf16";
    case ScaleType::E4M4:
      return "e4m4";
  }
  return {};
}

std::string_view toString(Flag flag) {
  switch (flag) {
    case Flag::Asymmetric:
      return "asym";
  }
  return {};
}

std::string_view describe(Flag flag) {
  switch (flag) {
    case Flag::Asymmetric:
      return "Store an offset beside each scale, so that the levels span the block's own range.";
  }
  return {};
}

}  // namespace quantscope
