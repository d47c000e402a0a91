#include "kernels/families/plain_records/plain_records.h"

#include "kernels/codec/codec_of.h"
#include "kernels/codec/record_codes.h"
#include "kernels/codec/scalar_evaluator.h"
#include "kernels/families/scaled_blocks/scaled_blocks.h"

namespace quantscope {
namespace {

void encodePlainRecords(const FloatChunk& chunk, ItemWriter& items) {
  const Layout& layout = items.layout;
  const Codec codec = codecOf(layout.scheme());
  const Codebook book = codebookOf(layout.scheme());
  const std::int64_t size = layout.fieldWith(Role::Scale)->weightsPerItem;
  if (layout.blockCount() > 0) items.put(Role::TensorFactor, 0, 0, bitsOf(chunk.fit.factor));

  std::vector<std::uint8_t> codes(size);
  for (std::int64_t first = 0; first < layout.matrix().size(); first += size) {
    const ScalarEvaluator group{codec, book, chunk.weights.subspan(first, size),
                                chunk.importances.subspan(first, size),
                                chunk.fit.importance != nullptr};
    const Scaling scaling =
        scalingBySearch(codec, {chunk.fit.factor}, extremaOf(group.weights), group);
    const std::int64_t block = first / layout.blockSize();
    const std::int64_t firstItem = first % layout.blockSize();
    items.put(Role::Scale, block, firstItem / size, scaling.scaleBits);
    items.statuses.push_back(scaling.status);
    for (std::int64_t i = 0; i < size; ++i) {
      codes[i] = encodeWeight(codec, book, scaling.step, group.weights[i]);
    }
    for (std::uint32_t i = 0; i < size; ++i) {
      items.put(Role::Code, block, firstItem + i,
                codec.packing == Packing::Digits
                    ? recordCodeByte(codec.packing, codes.data(), digitPlaceOf(i).byte)
                    : codes[i]);
    }
  }
}

float plainItemValue(const Scheme& scheme, Role role, std::uint32_t bits) {
  if (role == Role::Code) return static_cast<float>(bits);
  return role == Role::Scale ? recordScaleValue(scheme.scale, bits) : floatOf(bits);
}

std::vector<Reading> decodePlainRecords(const ItemReader& items,
                                        std::span<const std::int64_t> weights) {
  const Layout& layout = items.layout;
  const Scheme& scheme = layout.scheme();
  const LevelTable levels = levelTableOf(scheme);
  const std::int64_t size = layout.fieldWith(Role::Scale)->weightsPerItem;
  std::vector<Reading> readings;
  for (const std::int64_t weight : weights) {
    const std::int64_t block = weight / layout.blockSize();
    const auto item = static_cast<std::uint32_t>(weight % layout.blockSize());
    Reading reading{items.get(Role::Code, block, item),
                    recordScaleValue(scheme.scale, items.get(Role::Scale, block, item / size))};
    if (scheme.type->format.packing == Packing::Digits) {
      reading.code = digitOf(reading.code, digitPlaceOf(item).digit);
    }
    if (scheme.has(Flag::Scaled)) reading.scale /= floatOf(items.get(Role::TensorFactor, block));
    reading.decoded = levels[reading.code] * reading.scale;
    readings.push_back(reading);
  }
  return readings;
}

}  // namespace

constexpr SchemeFamily kPlainRecords = {.records = plainRecords,
                                        .cost = codecCost,
                                        .fit = fitScaledBlocks,
                                        .encode = encodePlainRecords,
                                        .decode = decodePlainRecords,
                                        .valueOf = plainItemValue,
                                        .levels = codecLevels};

}  // namespace quantscope
