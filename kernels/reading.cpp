#include "kernels/reading.h"

#include <numeric>

#include "kernels/reference/packed_bits.h"
#include "kernels/schemes/codebook.h"
#include "kernels/schemes/codec_of.h"
#include "kernels/sparse_reading.h"

namespace quantscope {

std::vector<Reading> readWeights(const Scheme& scheme, const Chunk& chunk,
                                 std::span<const std::byte* const> planes, Range weights) {
  if (weights.empty()) return {};
  std::vector<std::int64_t> all(weights.size());
  std::iota(all.begin(), all.end(), weights.begin);
  return readWeightsAt(scheme, chunk, planes, all);
}

std::vector<Reading> readWeightsAt(const Scheme& scheme, const Chunk& chunk,
                                   std::span<const std::byte* const> planes,
                                   std::span<const std::int64_t> weights) {
  const Layout layout(scheme, chunk.matrix);
  const Codec codec = codecOf(scheme);
  const SuperFormat& super = superFormatOf(scheme);
  std::vector<float> storedLevels;
  const Field& last = layout.fields().back();
  for (int code = 0; last.role == Role::Level && code < layout.codeCount(); ++code) {
    storedLevels.push_back(floatOf(getItem(layout, planes, last, 0, code)));
  }
  const LevelTable levels = levelTableOf(scheme, storedLevels);

  std::vector<Reading> readings;
  for (const std::int64_t weight : weights) {
    const std::int64_t block = layout.blockOf(weight - chunk.firstWeight);
    const std::int64_t position = weight - chunk.firstWeight - layout.weightsOf(block).begin;
    std::uint32_t items[static_cast<int>(Role::Level) + 1] = {};
    for (const Field& field : layout.fields()) {
      items[static_cast<int>(field.role)] =
          getItem(layout, planes, field, block, position / field.weightsPerItem);
    }
    const auto item = [&](Role role) { return items[static_cast<int>(role)]; };

    Reading& reading = readings.emplace_back(Reading{.code = item(Role::Code), .scale = 1});
    if (codec.coding == Coding::Cast) {
      reading.decoded = scaleValue(codec.castTo, reading.code);
      continue;
    }
    const ScaleFrame frame{floatOf(item(Role::TensorFactor)), floatOf(item(Role::GroupScale)),
                           nestedScaleMap().data()};
    reading.scale = scaleIn(codec, frame, item(Role::Scale));
    if (codec.hasOffset()) reading.offset = scaleValue(scheme.scale, item(Role::Offset));
    if (codec.superBlock != SuperBlock::None) {
      reading.scale *= static_cast<float>(super.subScaleValue(item(Role::SubScale)));
      if (reading.offset) *reading.offset *= -static_cast<float>(item(Role::SubOffset));
    }
    reading.decoded = levels[reading.code] * reading.scale + reading.offset.value_or(-0.0F);
  }
  return readings;
}

}  // namespace quantscope
