#include "kernels/simd/lattice_slice.h"

#include <algorithm>

#include "kernels/families/lattice/codes.h"
#include "kernels/families/lattice/lattice.h"
#include "kernels/simd/lattice_loops.h"
#include "kernels/simd/run_meter.h"

namespace quantscope::simd {
namespace {

/// Counts a record's grid rows, and calls `visit` with the scale of each span.
template <typename Visit>
void countRecord(LatticeKind kind, const std::byte* record, std::vector<std::int64_t>& codeUse,
                 const Visit& visit) {
  withKind(kind, [&](auto known) {
    constexpr LatticeType type = latticeTypeOf(known);
    for (int group = 0; group < kLatticeBlock / kLatticeGroup; ++group) {
      const GroupCode code = storedGroup(type, record, group);
      for (int i = 0; i < type.rowsPerGroup(); ++i) ++codeUse[code.rows[i]];
      if (group % type.groupsPerSpan() == 0) visit(storedSpanScale(type, record, group));
    }
  });
}

void loadBlockImportances(const std::vector<float>& columns, std::int64_t firstWeight, float* out) {
  std::size_t column = firstWeight % columns.size();
  for (std::size_t done = 0; done < kLatticeBlock; column = 0) {
    const std::size_t count = std::min(kLatticeBlock - done, columns.size() - column);
    std::copy_n(&columns[column], count, out + done);
    done += count;
  }
}

}  // namespace

ChunkFigures quantizeLatticeSlice(const QuantizeJob& job, const PreparedJob& work, Range blocks,
                                  Measures measures) {
  const LatticeKind kind = latticeKindOf(job.fit->scheme);
  const LatticeType type = latticeTypeOf(kind);
  const LatticeLoops vector = latticeLoopsOf(kind);
  const auto meter = measures == Measures::Statistics
                         ? std::make_unique<RunMeter>(job.chunk.firstWeight)
                         : nullptr;
  std::vector<std::int64_t> codeUse(type.rowCount());
  std::vector<float> weights(kLatticeBlock + kSlack);
  std::vector<float> decoded(weights.size());
  std::vector<float> importances(kLatticeBlock, 1);
  std::byte spare[kLongestLatticeRecord];
  Scalings scalings{};
  for (std::int64_t block = blocks.begin; block < blocks.end; ++block) {
    const std::int64_t position = job.chunk.firstWeight + block * kLatticeBlock;
    widen(job.weights.slice(block * kLatticeBlock, kLatticeBlock), weights.data());
    if (job.fit->importance)
      loadBlockImportances(*job.fit->importance, position, importances.data());
    std::byte* record = job.planes.empty() ? spare : job.planes[0] + block * type.recordBytes;
    const ScaleStatus status = vector.encode(weights.data(), importances.data(), record);
    if (!meter) continue;

    vector.decode(record, decoded.data());
    meter->addWeights(weights.data(), decoded.data(), kLatticeBlock, position);
    std::size_t spans = 0;
    countRecord(kind, record, codeUse, [&](float scale) {
      scalings.set(spans++, {.status = status, .step = {.scale = scale}});
    });
    meter->addScales(scalings, spans);
  }
  if (!meter) return {};
  ChunkFigures figures{meter->finish(work.codec, work.book, 0)};
  figures.statistics.codeUse = std::move(codeUse);
  return figures;
}

void decodeLatticeSlice(const PreparedJob& work, Range blocks, float* chunkValues) {
  const auto kind = static_cast<LatticeKind>(work.kind);
  const LatticeType type = latticeTypeOf(kind);
  const LatticeLoops vector = latticeLoopsOf(kind);
  const std::byte* records = type.recordOfRows(work.grid.codes.first);
  for (std::int64_t block = blocks.begin; block < blocks.end; ++block) {
    vector.decode(records + block * type.recordBytes, chunkValues + block * kLatticeBlock);
  }
}

void countLatticeCodes(const DecodeJob& job, Statistics& statistics) {
  const LatticeKind kind = latticeKindOf(job.scheme);
  const LatticeType type = latticeTypeOf(kind);
  DenseHistogram scales;
  statistics.codeUse.assign(type.rowCount(), 0);
  for (std::int64_t block = 0; block < job.chunk.matrix.size() / kLatticeBlock; ++block) {
    countRecord(kind, job.planes[0] + block * type.recordBytes, statistics.codeUse,
                [&](float scale) {
                  if (isFinite(scale)) scales.add(std::abs(scale));
                  if (scale == 0) ++statistics.zeroScales;
                });
  }
  statistics.scales = scales.sparse();
}

}  // namespace quantscope::simd
