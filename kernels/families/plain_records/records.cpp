#include "kernels/codec/record_codes.h"
#include "kernels/families/plain_records/plain_records.h"

namespace quantscope {
namespace {

BlockRecords plainRecord(std::int64_t bytes, Field codes, Field scales, int codeCount) {
  return {
      {{.name = "blocks", .recordBytes = bytes}}, {std::move(codes), std::move(scales)}, codeCount};
}

Field halfScaleAt(std::int64_t byte, std::int64_t weights) {
  return {"scale", Role::Scale, 16, weights, {{.firstBit = 8 * byte, .width = 16}}};
}

/// A digit has no bits of its own. Its item is the whole byte, which a stride of zero shares.
Field digitBytes() {
  Field field{"digits", Role::Code, 8, 1};
  for (int i = 0; i < kDigitRuns; ++i) {
    const DigitRun run = digitRun(i);
    field.parts.push_back({.firstBit = std::int64_t{8} * run.firstByte,
                           .width = 8,
                           .strides = {{run.bytes, 8}, {run.digits, 0}},
                           .items = {run.firstWeight, run.firstWeight + run.bytes * run.digits}});
  }
  return field;
}

}  // namespace

BlockRecords plainRecords(const Scheme& scheme, std::int64_t /*blockSize*/) {
  const auto codes = [&](std::int64_t byte, std::vector<Stride> strides) {
    const int bits = scheme.type->bits;
    return Field{"code", Role::Code, bits, 1, {{0, 8 * byte, bits, 0, std::move(strides)}}};
  };
  switch (scheme.type->format.packing) {
    case Packing::SingleBits:
      return plainRecord(18, codes(2, {{128, 1}}), halfScaleAt(0, 128), 2);
    case Packing::SplitPairs:
      return plainRecord(66, codes(0, {{32, 8}, {4, 2}, {2, 256}}), halfScaleAt(64, 256), 4);
    case Packing::Digits:
      return plainRecord(54, digitBytes(), halfScaleAt(52, 256), 3);
    default:
      break;
  }
  BlockRecords records = plainRecord(36, codes(4, {{8, 8}, {2, 4}, {4, 64}}),
                                     {"scale", Role::Scale, 8, 16, {{0, 0, 8, 0, {{4, 8}}}}}, 16);
  if (scheme.has(Flag::Scaled)) {
    records.planes.push_back(
        {.name = "tensor_scale", .type = PlaneType::F32, .recordBytes = 4, .tensorWide = true});
    records.fields.push_back({"tensor scale", Role::TensorFactor, 32, 64, {{1, 0, 32}}});
  }
  return records;
}

}  // namespace quantscope
