#include "kernels/families/super_blocks/super_blocks.h"

#include "kernels/codec/codec_of.h"
#include "kernels/codec/scalar_evaluator.h"

namespace quantscope {
namespace {

SuperChoice searchSuperBlock(const Codec& codec, const SuperFormat& format,
                             std::span<const ScalarEvaluator> groups) {
  Line lines[16];
  LargestIdeals largest;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    const Extrema extrema = extremaOf(groups[i].weights);
    lines[i] = idealLineOf(codec, extrema, groups[i]);
    largest.include({lines[i].scale, lines[i].offset, extrema.magnitude()});
  }
  SuperChoice best;
  float leastError = 0;
  for (int attempt = 0; attempt < attemptsOf(codec); ++attempt) {
    SuperChoice choice{superScaleFor(codec, format, largest, attempt)};
    float errors[16] = {};
    for (std::size_t i = 0; i < groups.size(); ++i) {
      const GroupChoice own = chooseSubScale(codec, format, choice.super, lines[i], groups[i]);
      choice.subs[i] = own.sub;
      errors[i] = own.error;
    }
    const float error = sumOfErrors(errors, groups.size());
    if (attempt > 0 && !clearlyLess(error, leastError)) continue;
    best = choice;
    leastError = error;
  }
  return best;
}

void encodeSuperBlocks(const FloatChunk& chunk, ItemWriter& items) {
  const Codec codec = codecOf(chunk.fit.scheme);
  const Codebook book = codebookOf(chunk.fit.scheme);
  const SuperFormat& format = superFormatOf(chunk.fit.scheme);
  const int size = format.groupSize;
  for (std::int64_t block = 0; block < items.layout.blockCount(); ++block) {
    std::vector<ScalarEvaluator> groups;
    for (auto at = block * kSuperBlockSize; std::ssize(groups) < format.groups(); at += size) {
      groups.push_back({codec, book, chunk.weights.subspan(at, size),
                        chunk.importances.subspan(at, size), chunk.fit.importance != nullptr});
    }
    const SuperChoice choice = searchSuperBlock(codec, format, groups);
    items.put(Role::Scale, block, 0, choice.super.scale.bits);
    items.put(Role::Offset, block, 0, choice.super.offset.bits);
    for (int group = 0, item = 0; group < format.groups(); ++group) {
      const SubScale sub = choice.subs[group];
      const Step step = choice.super.stepOf(sub);
      items.put(Role::SubScale, block, group, format.subScaleBits(sub.scale));
      items.put(Role::SubOffset, block, group, sub.offset);
      items.statuses.push_back(choice.super.scale.status);
      for (const float weight : groups[group].weights) {
        items.put(Role::Code, block, item++, encodeWeight(codec, book, step, weight));
      }
    }
  }
}

float superBlockItemValue(const Scheme& scheme, Role role, std::uint32_t bits) {
  if (role == Role::Scale || role == Role::Offset) return halfToFloat(bits);
  if (role == Role::SubScale) return static_cast<float>(superFormatOf(scheme).subScaleValue(bits));
  return static_cast<float>(bits);
}

std::vector<Reading> decodeSuperBlocks(const ItemReader& items,
                                       std::span<const std::int64_t> weights) {
  const Scheme& scheme = items.layout.scheme();
  const int size = superFormatOf(scheme).groupSize;
  const LevelTable levels = levelTableOf(scheme);
  std::vector<Reading> readings;
  for (const std::int64_t weight : weights) {
    const std::int64_t block = weight / kSuperBlockSize;
    const std::int64_t item = weight % kSuperBlockSize;
    const auto product = [&](Role ofBlock, Role ofGroup) {
      return halfToFloat(items.get(ofBlock, block)) *
             superBlockItemValue(scheme, ofGroup, items.get(ofGroup, block, item / size));
    };
    Reading reading{items.get(Role::Code, block, item), product(Role::Scale, Role::SubScale)};
    if (items.layout.fieldWith(Role::Offset))
      reading.offset = -product(Role::Offset, Role::SubOffset);
    reading.decoded = levels[reading.code] * reading.scale + reading.offset.value_or(-0.0F);
    readings.push_back(reading);
  }
  return readings;
}

}  // namespace

constexpr SchemeFamily kSuperBlocks = {.records = superBlockRecords,
                                       .cost = codecCost,
                                       .encode = encodeSuperBlocks,
                                       .decode = decodeSuperBlocks,
                                       .valueOf = superBlockItemValue,
                                       .levels = codecLevels};

}  // namespace quantscope
