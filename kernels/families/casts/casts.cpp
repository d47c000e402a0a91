#include "kernels/families/casts/casts.h"

// A cast has the grouping Tensor, so a chunk is one block.

namespace quantscope {
namespace {

ScaleType targetOf(const Scheme& scheme) { return scheme.type->format.castTo; }

BlockRecords castRecords(const Scheme& scheme, std::int64_t count) {
  const int bits = scheme.type->bits;
  return {
      {{.name = "values", .type = planeTypeOf(targetOf(scheme)), .recordBytes = count * bits / 8}},
      {{"value", Role::Code, bits, 1, {{0, 0, bits, 0, {{roundUp(count, 8), bits}}}}}}};
}

void encodeCast(const FloatChunk& chunk, ItemWriter& items) {
  for (std::int64_t i = 0; i < std::ssize(chunk.weights); ++i) {
    const StoredScale value = roundScale(targetOf(chunk.fit.scheme), chunk.weights[i]);
    items.put(Role::Code, 0, i, value.bits);
    items.statuses.push_back(value.status);
  }
}

std::vector<Reading> decodeCast(const ItemReader& items, std::span<const std::int64_t> weights) {
  std::vector<Reading> readings;
  for (const std::int64_t weight : weights) {
    const std::uint32_t bits = items.get(Role::Code, 0, weight);
    readings.push_back({bits, 1, {}, scaleValue(targetOf(items.layout.scheme()), bits)});
  }
  return readings;
}

}  // namespace

constexpr SchemeFamily kCasts = {
    .records = castRecords,
    .cost = [](const Scheme&) { return 1; },
    .encode = encodeCast,
    .decode = decodeCast,
    .valueOf = [](const Scheme&, Role, std::uint32_t bits) { return static_cast<float>(bits); }};

}  // namespace quantscope
