#include "kernels/comparison.h"

#include <algorithm>
#include <cmath>

#include "kernels/codec/load.h"
#include "kernels/schemes/codebook.h"
#include "kernels/simd/packing.h"
#include "kernels/simd/slice.h"
#include "kernels/statistics/tally.h"

namespace quantscope {

void Difference::merge(const Difference& other) {
  profile.merge(other.profile);
  statistics.merge(other.statistics);
  incomparable += other.incomparable;
}

Difference differenceOf(std::span<const float> originals, std::span<const float> decoded,
                        std::int64_t firstWeight) {
  Difference difference{
      simd::profileSlice({originals.data(), FloatType::F32, std::ssize(originals)})};
  Statistics sums{.maxErrorAt = firstWeight};
  DenseHistogram errors;
  for (std::size_t i = 0; i < originals.size(); ++i) {
    const double weight = originals[i];
    const double other = decoded[i];
    const double error = weight - other;
    if (!std::isfinite(error)) {
      const bool alike = weight == other || (std::isnan(weight) && std::isnan(other));
      difference.incomparable += alike ? 0 : 1;
      continue;
    }
    ++sums.count;
    sums.weightSquares += weight * weight;
    sums.errorSquares += error * error;
    sums.decodedSquares += other * other;
    sums.products += weight * other;
    // As a float, like the back ends, so that both name the same weight as the worst.
    const float rounded = clampTo(originals[i] - decoded[i], -FLT_MAX, FLT_MAX);
    errors.add(rounded);
    if (std::abs(rounded) > sums.maxError) {
      sums.maxError = std::abs(rounded);
      sums.maxErrorAt = firstWeight + static_cast<std::int64_t>(i);
    }
  }
  sums.errors = errors.sparse();
  difference.statistics = std::move(sums);
  return difference;
}

void countStored(const DecodeJob& job, Statistics& statistics) {
  const simd::Work work(job);
  const Codec& codec = work.codec;
  if (codec.coding == Coding::Cast) return;

  DenseHistogram scales;
  const auto addScale = [&](float scale) {
    if (isFinite(scale)) scales.add(std::abs(scale));
    if (scale == 0) ++statistics.zeroScales;
  };
  // Every row of a tile, and every piece under a tensor's one scale, repeats a scale.
  const auto ownsScale = [&](const Cell& cell) {
    if (work.grid.sharesScale) return job.chunk.firstWeight == 0 && cell.firstWeight == 0;
    return job.scheme.grouping != Grouping::Tile || cell.row % kTileSize == 0;
  };

  std::vector<std::int64_t> use(256);
  std::vector<std::uint8_t> codes(work.grid.blockSize + simd::kSlack);
  const float* map = nestedScaleMap().data();
  for (std::uint32_t block = 0; block < work.grid.blockCount(); ++block) {
    const Cell cell = work.grid.cell(block);
    const std::byte* record = work.grid.codes.at(cell.row, cell.blockInRow);
    if (codec.superBlock == SuperBlock::None) {
      simd::unpackCodes(codec, record, cell.size, codes.data());
      if (ownsScale(cell)) addScale(storedStep(codec, work.grid, cell, map).scale);
    } else {
      simd::unpackSuperBlock(*work.super, record, codes.data());
      for (int group = 0; group < work.super->groups(); ++group) {
        addScale(storedStep(*work.super, record, group).scale);
      }
    }
    for (const std::uint8_t code : std::span(codes).first(cell.size)) ++use[code];
  }
  use.resize(Layout(job.scheme, job.chunk.matrix).codeCount());
  statistics.codeUse = std::move(use);
  statistics.scales = scales.sparse();
}

}  // namespace quantscope
