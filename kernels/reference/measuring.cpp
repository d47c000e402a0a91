#include "kernels/reference/measuring.h"

#include "kernels/codec/scalar_evaluator.h"
#include "kernels/reading.h"
#include "kernels/statistics/tally.h"

namespace quantscope {

ChunkFigures measureEncoded(const FloatChunk& chunk, const ItemWriter& items, Measures measures) {
  const Layout& layout = items.layout;
  ChunkFigures figures;
  if (measures == Measures::BlockMaxima) {
    for (std::int64_t block = 0; block < layout.blockCount(); ++block) {
      const Range range = layout.weightsOf(block);
      const Extrema extrema = extremaOf(chunk.weights.subspan(range.begin, range.size()));
      figures.sum.add(extrema.magnitude() * chunk.fit.perUnit);
    }
    return figures;
  }

  const Chunk whole{chunk.firstWeight, layout.matrix()};
  const std::vector<Reading> readings =
      readWeights(layout.scheme(), whole, items.planes, whole.weights());
  Tally tally;
  tally.sums.maxErrorAt = chunk.firstWeight;
  for (std::int64_t i = 0; i < std::ssize(readings); ++i) {
    const float error = chunk.weights[i] - readings[i].decoded;
    tally.errors.add(error);
    tally.addSums(chunk.weights[i], readings[i].decoded, chunk.firstWeight + i);
    figures.sum.addError(chunk.importances[i], error, chunk.fit.perUnit);
  }
  for (const ScaleStatus status : items.statuses) Tally::countStatus(tally.sums, status, 1);
  figures.statistics = tally.finish(std::ssize(readings), 0);
  countReadings(layout, chunk.firstWeight, readings, figures.statistics);
  return figures;
}

void countReadings(const Layout& layout, std::int64_t firstWeight,
                   std::span<const Reading> readings, Statistics& statistics) {
  // Visits the first weight of each item of a field, unless another row or chunk has that item.
  const auto forEachItem = [&](const Field& field, const auto& visit) {
    const Plane& plane = layout.planes()[field.parts.front().plane];
    for (std::int64_t block = 0; block < layout.blockCount(); ++block) {
      if (block / layout.blocksPerRow() % plane.rowsPerRecord != 0) continue;
      if (plane.tensorWide && firstWeight + block != 0) break;
      const Range range = layout.weightsOf(block);
      for (auto i = range.begin; i < range.end; i += field.weightsPerItem) visit(readings[i]);
    }
  };
  statistics.codeUse.assign(layout.codeCount(), 0);
  if (layout.codeCount() > 0) {
    forEachItem(layout.fields().front(),
                [&](const Reading& own) { ++statistics.codeUse[own.code]; });
  }
  DenseHistogram scales;
  const Field* finest =
      layout.fieldWith(layout.fieldWith(Role::SubScale) ? Role::SubScale : Role::Scale);
  if (finest != nullptr) {
    forEachItem(*finest, [&](const Reading& own) {
      if (isFinite(own.scale)) scales.add(std::abs(own.scale));
    });
  }
  statistics.scales = scales.sparse();
}

}  // namespace quantscope
