#include "kernels/families/scaled_blocks/scaled_blocks.h"

#include <algorithm>

#include "kernels/codec/codec_of.h"
#include "kernels/codec/grid.h"
#include "kernels/codec/scalar_evaluator.h"
#include "kernels/schemes/codebook.h"

namespace quantscope {
namespace {

/// The values of `block`, or of the tile that it starts. A search sees each row of a tile filled up
/// with weights of no importance, which keeps its sums in the same order for every width.
std::vector<float> sharingScale(const Layout& layout, std::int64_t block,
                                std::span<const float> all) {
  const bool tile = layout.scheme().grouping == Grouping::Tile;
  std::vector<float> values;
  for (int row = 0; row < (tile ? kTileSize : 1) && block < layout.blockCount(); ++row) {
    const Range range = layout.weightsOf(block);
    values.insert(values.end(), all.begin() + range.begin, all.begin() + range.end);
    if (tile) values.resize(roundUp(std::ssize(values), kTileSize));
    block += layout.blocksPerRow();
  }
  return values;
}

/// The largest distance from `mean` among the block maxima of a group of nested scales.
float spreadOfGroup(const FloatChunk& chunk, const Layout& layout, std::int64_t first, float mean) {
  float spread = 0;
  for (auto block = first; block < std::min(first + kNestedGroup, layout.blockCount()); ++block) {
    const float magnitude = extremaOf(sharingScale(layout, block, chunk.weights)).magnitude();
    spread = std::max(spread, std::abs(magnitude - mean));
  }
  return spread;
}

Scaling scalingOf(const Fit& fit, const ScaleFrame& frame, const ScalarEvaluator& block) {
  const Codec& codec = block.codec;
  if (fit.scheme.grouping == Grouping::Tensor) {
    return scalingByRule(codec, frame, {fit.minimum, fit.maximum});
  }
  const Extrema extrema = extremaOf(block.weights);
  if (codec.effort > 0) return scalingBySearch(codec, frame, extrema, block);
  return scalingOfWeights(codec, frame, extrema, block.weights.data());
}

void encodeBlocks(const FloatChunk& chunk, ItemWriter& items) {
  const Fit& fit = chunk.fit;
  const Layout& layout = items.layout;
  const Codec codec = codecOf(fit.scheme);
  const Codebook book = codebookOf(fit.scheme, fit.levels);
  items.put(Role::TensorFactor, 0, 0, bitsOf(fit.factor));
  for (std::int64_t code = 0; code < std::ssize(fit.levels); ++code) {
    items.put(Role::Level, 0, code, bitsOf(fit.levels[code]));
  }

  ScaleFrame frame{fit.factor, 0, nestedScaleMap().data()};
  std::vector<Step> steps(layout.blocksPerRow());  // The rows of a tile keep those of its first.
  for (std::int64_t block = 0; block < layout.blockCount(); ++block) {
    if (codec.nested && block % kNestedGroup == 0) {
      frame.spread = spreadOfGroup(chunk, layout, block, fit.factor);
      items.put(Role::GroupScale, block, 0, bitsOf(frame.spread));
    }
    Step& step = steps[block % layout.blocksPerRow()];
    if (fit.scheme.grouping != Grouping::Tile || block / layout.blocksPerRow() % kTileSize == 0) {
      const Scaling scaling =
          scalingOf(fit, frame,
                    {codec, book, sharingScale(layout, block, chunk.weights),
                     sharingScale(layout, block, chunk.importances), fit.importance != nullptr});
      step = scaling.step;
      items.put(Role::Scale, block, 0, scaling.scaleBits);
      items.put(Role::Offset, block, 0, scaling.offsetBits);
      if (fit.scheme.grouping != Grouping::Tensor || chunk.firstWeight == 0) {
        items.statuses.push_back(scaling.status);
      }
    }
    const Range range = layout.weightsOf(block);
    const int word = codec.packing == Packing::BitPlanes ? 32 : 2;
    for (std::int64_t i = 0; i < range.size(); ++i) {
      items.put(Role::Code, block, i,
                encodeWeight(codec, book, step, chunk.weights[range.begin + i]));
    }
    for (auto i = range.size(); codec.packing != Packing::BitStream && i % word != 0; ++i) {
      items.put(Role::Code, block, i, paddingCode(codec, book, step));
    }
  }
}

std::vector<Reading> decodeBlocks(const ItemReader& items, std::span<const std::int64_t> weights) {
  const Layout& layout = items.layout;
  const Codec codec = codecOf(layout.scheme());
  std::vector<float> stored;
  for (int code = 0; layout.fieldWith(Role::Level) && code < layout.codeCount(); ++code) {
    stored.push_back(floatOf(items.get(Role::Level, 0, code)));
  }
  const LevelTable levels = levelTableOf(layout.scheme(), stored);

  std::vector<Reading> readings;
  Reading reading;
  std::int64_t block = 0;
  Range range;
  for (const std::int64_t weight : weights) {
    if (!range.contains(weight)) {
      block = layout.blockOf(weight);
      range = layout.weightsOf(block);
      const ScaleFrame frame{floatOf(items.get(Role::TensorFactor, block)),
                             floatOf(items.get(Role::GroupScale, block)), nestedScaleMap().data()};
      reading.scale = scaleIn(codec, frame, items.get(Role::Scale, block));
      if (codec.hasOffset())
        reading.offset = scaleValue(codec.scaleType, items.get(Role::Offset, block));
    }
    reading.code = items.get(Role::Code, block, weight - range.begin);
    reading.decoded = levels[reading.code] * reading.scale + reading.offset.value_or(-0.0F);
    readings.push_back(reading);
  }
  return readings;
}

float blockItemValue(const Scheme& scheme, Role role, std::uint32_t bits) {
  const bool ofBlock = role == Role::Scale || role == Role::Offset;
  if (role == Role::Code || (ofBlock && scheme.has(Flag::Nested))) return static_cast<float>(bits);
  return scaleValue(ofBlock ? scheme.scale : ScaleType::F32, bits);
}

}  // namespace

constexpr SchemeFamily kScaledBlocks = {.records = scaledBlockRecords,
                                        .cost = codecCost,
                                        .fit = fitScaledBlocks,
                                        .encode = encodeBlocks,
                                        .decode = decodeBlocks,
                                        .valueOf = blockItemValue,
                                        .levels = codecLevels};

}  // namespace quantscope
