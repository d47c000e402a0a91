#include "kernels/kv/rules.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <vector>

namespace quantscope {
namespace {

constexpr std::int64_t kMostColumns = std::int64_t{1} << 24;
constexpr std::int64_t kMostSlots = (std::int64_t{1} << 31) - 1;

void require(bool holds, const char* rule) {
  if (!holds) throw std::invalid_argument(rule);
}

}  // namespace

void checkGeometry(const KvGeometry& geometry) {
  require(geometry.heads > 0 && geometry.headSize > 0 &&
              geometry.heads <= kMostColumns / geometry.headSize,
          "a token of a KV cache must have between 1 and 2^24 keys");
  require(geometry.pageSlots > 0 && geometry.pageSlots <= kMostSlots && geometry.pages >= 0 &&
              geometry.pages <= kMostSlots / geometry.pageSlots,
          "a KV cache must have at least one slot to a page, and fewer than 2^31 in all");
  const std::int64_t run = geometry.run(KvPart::Keys);
  if (geometry.layout == KvLayout::Split && geometry.headSize % run != 0) {
    throw std::invalid_argument(fmt::format(
        "the split layout stores keys in runs of {}, which do not divide a head of {}; use the "
        "flash layout",
        run, geometry.headSize));
  }
}

void kv::checkShapes(const KvTokens& tokens, const PagedCache& cache) {
  const KvGeometry& geometry = cache.geometry;
  checkGeometry(geometry);
  require(std::ssize(tokens.slotMapping) <= kMostSlots, "one call takes fewer than 2^31 tokens");
  require(std::min(tokens.keyStride, tokens.valueStride) >= geometry.columns(),
          "the stride between tokens is less than a token's length");
  if (tokens.type == geometry.type) return;
  require(isFp8(geometry.type) && !isFp8(tokens.type),
          "a KV cache takes tokens of its own type, or wider ones if it is FP8");
  for (const float scale : {cache.keyScale, cache.valueScale}) {
    if (scale >= kSmallestKvScale && scale <= kLargestKvScale) continue;
    throw std::invalid_argument(
        fmt::format("the scale of a KV cache must lie between 2^-60 and 2^60, not at {}", scale));
  }
}

void kv::checkSlots(std::span<const std::int64_t> slots, std::int64_t capacity) {
  std::vector<bool> taken(capacity);
  for (std::size_t token = 0; token < slots.size(); ++token) {
    const std::int64_t slot = slots[token];
    if (slot < 0) continue;
    if (slot >= capacity) {
      throw std::invalid_argument(fmt::format(
          "token {} has slot {}, beyond the {} slots of the KV cache", token, slot, capacity));
    }
    if (taken[slot]) {
      throw std::invalid_argument(fmt::format("tokens {} and {} both have slot {} of the KV cache",
                                              std::ranges::find(slots, slot) - slots.begin(), token,
                                              slot));
    }
    taken[slot] = true;
  }
}

}  // namespace quantscope
