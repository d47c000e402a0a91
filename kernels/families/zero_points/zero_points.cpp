#include "kernels/families/zero_points/zero_points.h"

#include <cstring>
#include <numeric>
#include <string>

#include "kernels/codec/scalar_evaluator.h"
#include "kernels/families/zero_points/grids.h"

namespace quantscope {
namespace {

constexpr int kZeroCodePlane = 0;
constexpr int kZeroScalePlane = 1;
constexpr int kZeroPointPlane = 2;

ZeroPointGrid zeroPointGridOf(const Scheme& scheme, std::span<const float> weights,
                              std::span<const float> importances) {
  const ZeroPointTrials trials(scheme, extremaOf(weights));
  float errors[ZeroPointTrials::kMost] = {};
  for (std::size_t trial = 0; trials.size() > 1 && trial < trials.size(); ++trial) {
    for (std::size_t i = 0; i < weights.size(); ++i) {
      const float ratio = weights[i] / trials[trial].scale.value;
      const float error = ratio - trials[trial].levelOfRatio(ratio);
      errors[trial] += importances[i] * (error * error);
    }
  }
  return trials.best(errors);
}

float scaleOfBlock(ScaleType type, const std::byte* scales, std::int64_t block) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, scales + block * bytesOf(type), bytesOf(type));
  return scaleValue(type, bits);
}

BlockRecords zeroPointRecords(const Scheme& scheme, std::int64_t blockSize) {
  const int bits = scheme.type->bits;
  const int scaleBits = 8 * bytesOf(scheme.scale);
  BlockRecords records{.codeCount = 1 << bits};
  records.planes = {
      {.name = "codes", .recordBytes = ceilDiv(blockSize * bits, 8)},
      {.name = "scales", .type = planeTypeOf(scheme.scale), .recordBytes = scaleBits / 8},
      {.name = "zero_points", .recordBytes = 1}};
  const Part codes{kZeroCodePlane, 0, bits, 0, {{roundUp(blockSize, 8), bits}}};
  const Part scale{.plane = kZeroScalePlane, .width = scaleBits};
  const Part zero{.plane = kZeroPointPlane, .width = 8};
  records.fields.push_back({"code", Role::Code, bits, 1, {codes}});
  records.fields.push_back({"scale", Role::Scale, scaleBits, blockSize, {scale}});
  records.fields.push_back({"zero point", Role::Offset, 8, blockSize, {zero}});
  return records;
}

// A GPU has no path of its own and runs this, so the codes do not go bit by bit through the Layout.

void encodeZeroPoints(const FloatChunk& chunk, ItemWriter& items) {
  const Layout& layout = items.layout;
  const Scheme& scheme = layout.scheme();
  const int bits = scheme.type->bits;
  for (std::int64_t block = 0; block < layout.blockCount(); ++block) {
    const Range range = layout.weightsOf(block);
    const auto weights = chunk.weights.subspan(range.begin, range.size());
    const ZeroPointGrid grid =
        zeroPointGridOf(scheme, weights, chunk.importances.subspan(range.begin, range.size()));
    items.put(Role::Scale, block, 0, grid.scale.bits);
    items.put(Role::Offset, block, 0, static_cast<std::uint32_t>(grid.zero));
    items.statuses.push_back(grid.scale.status);

    std::byte* record = items.planes[kZeroCodePlane] + layout.recordOf(kZeroCodePlane, block).begin;
    for (std::int64_t bit = 0; const float weight : weights) {
      const auto code = static_cast<std::uint32_t>(grid.levelOf(weight) + grid.zero) << bit % 8;
      record[bit / 8] |= static_cast<std::byte>(code);
      if (code > 0xFFU) record[bit / 8 + 1] |= static_cast<std::byte>(code >> 8);
      bit += bits;
    }
  }
}

std::vector<Reading> decodeZeroPoints(const ItemReader& items,
                                      std::span<const std::int64_t> weights) {
  const Layout& layout = items.layout;
  const int bits = layout.scheme().type->bits;
  std::vector<Reading> readings;
  readings.reserve(weights.size());
  Range range;
  const std::byte* record = nullptr;
  float scale = 0;
  float zero = 0;
  for (const std::int64_t weight : weights) {
    if (record == nullptr || !range.contains(weight)) {
      const std::int64_t block = layout.blockOf(weight);
      range = layout.weightsOf(block);
      record = items.planes[kZeroCodePlane] + layout.recordOf(kZeroCodePlane, block).begin;
      scale = scaleOfBlock(layout.scheme().scale, items.planes[kZeroScalePlane], block);
      zero = std::to_integer<std::uint8_t>(items.planes[kZeroPointPlane][block]);
    }
    const std::int64_t bit = (weight - range.begin) * bits;
    auto code = std::to_integer<std::uint32_t>(record[bit / 8]);
    if (bit % 8 + bits > 8) code |= std::to_integer<std::uint32_t>(record[bit / 8 + 1]) << 8;
    code = code >> bit % 8 & ((1U << bits) - 1);
    readings.push_back({code, scale, -zero * scale, (static_cast<float>(code) - zero) * scale});
  }
  return readings;
}

float zeroPointItemValue(const Scheme& scheme, Role role, std::uint32_t bits) {
  return role == Role::Scale ? scaleValue(scheme.scale, bits) : static_cast<float>(bits);
}

std::vector<float> unsignedLevels(const Scheme& scheme, std::span<const float> /*stored*/) {
  std::vector<float> levels(std::size_t{1} << scheme.type->bits);
  std::iota(levels.begin(), levels.end(), 0.0F);
  return levels;
}

int zeroPointCost(const Scheme& scheme) { return scheme.has(Flag::Search) ? 32 : 4; }

}  // namespace

constexpr SchemeFamily kZeroPoints = {.records = zeroPointRecords,
                                      .cost = zeroPointCost,
                                      .encode = encodeZeroPoints,
                                      .decode = decodeZeroPoints,
                                      .valueOf = zeroPointItemValue,
                                      .levels = unsignedLevels};

Scheme withZeroPoints(const Scheme& asymmetric) {
  Scheme scheme = asymmetric;
  scheme.type = parseScheme("uint" + std::to_string(asymmetric.type->bits)).type;
  return nearestScheme(scheme);
}

FreeOffsets::FreeOffsets(const Scheme& whole, std::span<const std::byte> storedScales,
                         std::span<const std::byte> zeroPoints, Range blocks)
    : scheme(parseScheme("int" + std::to_string(whole.type->bits) + ":asym:scale=f32")) {
  scheme.grouping = whole.grouping;
  scheme.blockSize = whole.blockSize;
  for (std::int64_t block = blocks.begin; block < blocks.end; ++block) {
    const float zero = std::to_integer<std::uint8_t>(zeroPoints[block]);
    scales.push_back(scaleOfBlock(whole.scale, storedScales.data(), block));
    offsets.push_back(-zero * scales.back());
  }
}

}  // namespace quantscope
