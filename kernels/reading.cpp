#include "kernels/reading.h"

#include "kernels/codec/scale_types.h"
#include "kernels/reference/packed_bits.h"
#include "kernels/schemes/codec_of.h"

namespace quantscope {

std::vector<Reading> readWeights(const Scheme& scheme, const Chunk& chunk,
                                 std::span<const std::byte* const> planes, Range weights) {
  const Layout layout(scheme, chunk.matrix);
  const LevelTable levels = levelTableOf(scheme);
  std::vector<Reading> readings;
  for (std::int64_t weight = weights.begin; weight < weights.end; ++weight) {
    const std::int64_t block = layout.blockOf(weight - chunk.firstWeight);
    const std::int64_t position = weight - chunk.firstWeight - layout.weightsOf(block).begin;
    Reading reading;
    for (const Field& field : layout.fields()) {
      const std::uint32_t bits =
          getItem(layout, planes, field, block, position / field.weightsPerItem);
      if (field.role == Role::Code) reading.code = bits;
      if (field.role == Role::Scale) reading.scale = scaleValue(scheme.scale, bits);
      if (field.role == Role::Offset) reading.offset = scaleValue(scheme.scale, bits);
    }
    reading.decoded = levels[reading.code] * reading.scale + reading.offset.value_or(-0.0F);
    readings.push_back(reading);
  }
  return readings;
}

}  // namespace quantscope
