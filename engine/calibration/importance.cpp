#include "engine/calibration/importance.h"

#include <algorithm>
#include <numeric>

#include "kernels/families/trellis/trellis.h"
#include "kernels/fit.h"
#include "kernels/schemes/traits.h"

namespace quantscope {
namespace {

/// The tensor can be cut at every multiple of this.
std::int64_t grainOf(const Layout& layout) {
  const std::int64_t least = layout.chunks({0, 1}, 1).front().matrix.size();
  return layout.matrix().rows > 1 ? std::max(least, layout.matrix().columns) : least;
}

/// Whether all weights of each block multiply the same input, so that it has nothing to weigh.
bool blocksShareInput(const Fit& fit, const Calibration& calibration) {
  const Scheme& scheme = fit.scheme;
  if (!calibration.inputsFirst || scheme.grouping == Grouping::Tile) return false;
  return fit.matrix.columns == calibration.outputs ||
         (scheme.blockSize > 0 && calibration.outputs % scheme.blockSize == 0);
}

/// An entry for each weight, where Fit::importanceAt looks for it.
std::vector<float> importanceByWeight(const Calibration& calibration, Range weights) {
  std::vector<float> all(weights.size());
  const std::int64_t size = calibration.expertSize();
  for (std::int64_t weight = weights.begin; weight < weights.end;) {
    const std::int64_t expert = weight / size;
    const auto own = normalizedImportance(calibration.importanceOf(expert));
    for (; weight < std::min(weights.end, (expert + 1) * size); ++weight) {
      all[weight % weights.size()] = own ? (*own)[calibration.inputOf(weight)] : 1;
    }
  }
  return all;
}

}  // namespace

std::vector<float> importanceForFitting(const Calibration* calibration, const Scheme& scheme) {
  const bool searches = scheme.has(Flag::Fit) || !scheme.type->candidates.empty() ||
                        isTrellis(scheme) ||
                        (scheme.has(Flag::Search) && scheme.grouping == Grouping::Tensor);
  if (!calibration || !searches) return {};
  std::vector<float> pooled(calibration->inputs);
  for (std::int64_t expert = 0; expert < calibration->experts; ++expert) {
    const auto share = static_cast<float>(calibration->shares[expert]);
    const std::span<const float> own = calibration->importanceOf(expert);
    for (std::size_t input = 0; input < own.size(); ++input) pooled[input] += share * own[input];
  }
  if (!calibration->inputsFirst) return pooled;

  std::vector<float> byWeight;
  byWeight.reserve(calibration->expertSize());
  for (const float value : pooled) byWeight.insert(byWeight.end(), calibration->outputs, value);
  return byWeight;
}

Fit withImportance(Fit fit, const Calibration* calibration, const Chunk& chunk) {
  if (!calibration || !searchesBlocks(fit.scheme) || isTrellis(fit.scheme) ||
      blocksShareInput(fit, *calibration)) {
    return fit;
  }
  const Range weights = chunk.weights();
  const std::int64_t expert = weights.begin / calibration->expertSize();
  if (!calibration->inputsFirst && weights.end <= (expert + 1) * calibration->expertSize()) {
    fit.importance = normalizedImportance(calibration->importanceOf(expert));
  } else {
    fit.importance =
        std::make_shared<std::vector<float>>(importanceByWeight(*calibration, weights));
  }
  return fit;
}

std::vector<Chunk> chunksByExpert(const Layout& layout, const Calibration* calibration,
                                  Range weights, std::int64_t targetSize) {
  if (!calibration || calibration->expertSize() % grainOf(layout) != 0) {
    return layout.chunks(weights, targetSize);
  }
  std::vector<Chunk> chunks;
  const std::int64_t size = calibration->expertSize();
  const std::int64_t end = std::min(weights.end, layout.matrix().size());
  for (std::int64_t first = std::max<std::int64_t>(weights.begin, 0); first < end;) {
    const Range part{first, std::min(end, (first / size + 1) * size)};
    std::ranges::copy(layout.chunks(part, targetSize), std::back_inserter(chunks));
    first = part.end;
  }
  return chunks;
}

std::vector<Chunk> chunksByOutput(const Layout& layout, const Calibration& calibration,
                                  std::int64_t targetSize) {
  const std::int64_t total = layout.matrix().size();
  const std::int64_t step = std::lcm(grainOf(layout), calibration.outputSpan());
  const std::int64_t size = std::max(step, targetSize / step * step);
  const std::int64_t part = calibration.expertSize() % step == 0 ? calibration.expertSize() : total;
  std::vector<Chunk> chunks;
  for (std::int64_t first = 0; first < total; first = chunks.back().weights().end) {
    const std::int64_t end = std::min(first + size, (first / part + 1) * part);
    chunks.push_back(layout.chunks({first, end}, size).front());
  }
  return chunks;
}

}  // namespace quantscope
