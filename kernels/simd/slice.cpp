#include "kernels/simd/slice.h"

#include <algorithm>

#include "kernels/codec/grid_of.h"
#include "kernels/codec/record_codes.h"
#include "kernels/families/casts/casts.h"
#include "kernels/families/lattice/lattice.h"
#include "kernels/families/plain_records/plain_records.h"
#include "kernels/families/scaled_blocks/scaled_blocks.h"
#include "kernels/families/super_blocks/packing.h"
#include "kernels/families/zero_points/zero_points.h"
#include "kernels/schemes/codebook.h"
#include "kernels/simd/lattice_slice.h"
#include "kernels/simd/read_ahead.h"
#include "kernels/simd/zero_point_slice.h"
#include "kernels/statistics/tally.h"

namespace quantscope::simd {
namespace {

// An unpacker fills `codes` with a block's, and calls `visit(step, first, count)` for each group of
// them that has one scale.

struct BlockUnpacker {
  const float* map = nestedScaleMap().data();

  void operator()(const PreparedJob& work, const Cell& cell, std::uint8_t* codes,
                  const auto& visit) const {
    unpackCodes(work.codec, work.grid.codes.at(cell.row, cell.blockInRow), cell.size, codes);
    visit(storedStep(work.codec, work.grid, cell, map), 0, cell.size);
  }
};

struct RecordUnpacker {
  void operator()(const PreparedJob& work, const Cell& cell, std::uint8_t* codes,
                  const auto& visit) const {
    unpackCodes(work.codec, work.grid.codes.at(cell.row, cell.blockInRow), cell.size, codes);
    visit(recordStep(work.codec, work.grid, cell), 0, cell.size);
  }
};

struct SuperBlockUnpacker {
  void operator()(const PreparedJob& work, const Cell& cell, std::uint8_t* codes,
                  const auto& visit) const {
    const std::byte* record = work.grid.codes.at(cell.row, cell.blockInRow);
    unpackSuperBlock(*work.super, record, codes);
    const int size = work.super->groupSize;
    for (int first = 0; first < kSuperBlockSize; first += size) {
      visit(storedStep(*work.super, record, first / size), first, size);
    }
  }
};

template <typename Unpacker>
void decodeSlice(const PreparedJob& work, Range blocks, float* chunkValues) {
  const Loops& vector = loops();
  const Unpacker unpack;
  std::vector<std::uint8_t> codes(work.grid.blockSize + kSlack);
  for (auto block = static_cast<std::uint32_t>(blocks.begin); block < blocks.end; ++block) {
    const Cell cell = work.grid.cell(block);
    unpack(work, cell, codes.data(), [&](const Step& step, int first, std::size_t count) {
      vector.decode(work.codec, work.levels, step, &codes[first], count,
                    chunkValues + cell.firstWeight + first);
    });
  }
}

void widenSlice(const PreparedJob& work, Range blocks, float* chunkValues) {
  for (auto block = static_cast<std::uint32_t>(blocks.begin); block < blocks.end; ++block) {
    const Cell cell = work.grid.cell(block);
    widen(
        {work.grid.codes.at(cell.row, cell.blockInRow), floatTypeOf(work.codec.castTo), cell.size},
        chunkValues + cell.firstWeight);
  }
}

template <typename Unpacker>
void countCodes(const DecodeJob& job, Statistics& statistics) {
  const PreparedJob work(job);
  const Unpacker unpack;
  DenseHistogram scales;
  std::vector<std::int64_t> use(work.codec.codeCount());
  std::vector<std::uint8_t> codes(work.grid.blockSize + kSlack);
  for (std::uint32_t block = 0; block < work.grid.blockCount(); ++block) {
    const Cell cell = work.grid.cell(block);
    // Every row of a tile, and every piece under a tensor's one scale, repeats a scale.
    const bool repeats = work.grid.sharesScale
                             ? job.chunk.firstWeight + cell.firstWeight != 0
                             : job.scheme.grouping == Grouping::Tile && cell.row % kTileSize != 0;
    unpack(work, cell, codes.data(), [&](const Step& step, int /*first*/, std::size_t /*count*/) {
      if (!repeats && isFinite(step.scale)) scales.add(std::abs(step.scale));
      if (!repeats && step.scale == 0) ++statistics.zeroScales;
    });
    for (const std::uint8_t code : std::span(codes).first(cell.size)) ++use[code];
  }
  statistics.codeUse = std::move(use);
  statistics.scales = scales.sparse();
}

constexpr FastPath kFastPaths[] = {
    {&kScaledBlocks, quantizeBlockSlice, decodeSlice<BlockUnpacker>, countCodes<BlockUnpacker>},
    {&kSuperBlocks, quantizeSuperBlockSlice, decodeSlice<SuperBlockUnpacker>,
     countCodes<SuperBlockUnpacker>},
    {&kPlainRecords, quantizeBlockSlice, decodeSlice<RecordUnpacker>, countCodes<RecordUnpacker>},
    {&kLattices, quantizeLatticeSlice, decodeLatticeSlice, countLatticeCodes},
    {&kZeroPoints, quantizeZeroPointSlice, decodeZeroPointSlice, countZeroPointCodes},
    {&kCasts, castSlice, widenSlice, nullptr}};

}  // namespace

const FastPath* fastPathOf(const Scheme& scheme) {
  const FastPath* found = std::ranges::find(kFastPaths, &familyOf(scheme), &FastPath::family);
  return found == std::end(kFastPaths) ? nullptr : found;
}

PreparedJob::PreparedJob(const QuantizeJob& job)
    : codec(codecOf(job.fit->scheme)),
      super(&superFormatOf(job.fit->scheme)),
      book(codebookOf(job.fit->scheme, job.fit->levels)),
      tree(book, codec.bits) {
  const Layout layout(job.fit->scheme, job.chunk.matrix);
  grid = gridOf(layout, job.planes, kRunSize);
  codeCount = layout.codeCount();
  if (job.planes.empty()) return;
  for (const auto& [plane, content] : fixedBytesOf(layout, *job.fit)) {
    std::fill_n(job.planes[plane], layout.planes()[plane].bytes, std::byte{0});
    std::copy(content.begin(), content.end(), job.planes[plane]);
  }
}

PreparedJob::PreparedJob(const DecodeJob& job)
    : codec(codecOf(job.scheme)),
      super(&superFormatOf(job.scheme)),
      tree(book, codec.bits),
      levels(levelTableOf(job.scheme)),
      grid(gridOf(Layout(job.scheme, job.chunk.matrix), job.planes, kRunSize)),
      kind(job.scheme.type->kind) {
  grid.bandShift = 0;  // Each row of a tile decodes by itself.
  if (grid.levels != nullptr && grid.columns > 0) {
    std::memcpy(levels.data(), grid.levels, sizeof(float) << codec.bits);
  }
}

Profile profileSlice(const Weights& weights) {
  const Loops& vector = loops();
  Profile profile{.count = weights.count};
  DenseHistogram values;
  Extrema all;
  ReadAhead ahead;
  alignas(64) float run[kRunSize + kSlack] = {};
  for (std::int64_t first = 0; first < weights.count; first += kRunSize) {
    auto size = static_cast<std::size_t>(std::min<std::int64_t>(kRunSize, weights.count - first));
    widen(weights.slice(first, static_cast<std::int64_t>(size)), run);
    ahead.aim(weights, first, kRunSize);
    ahead.step();
    double squares = vector.sumSquares(run, size);
    ahead.step();
    if (!std::isfinite(squares)) {
      const float* end = std::remove_if(run, run + size, [](float w) { return !isFinite(w); });
      profile.nonFinite += run + size - end;
      size = end - run;
      squares = vector.sumSquares(run, size);
    }
    if (size == 0) continue;
    Extrema extrema;
    vector.findExtrema({run, size, size}, &extrema);
    ahead.step();
    all.include(extrema.low);
    all.include(extrema.high);
    profile.sumSquares += squares;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < size; ++i) values.add(run[i]);
  }
  if (profile.nonFinite < profile.count) {
    profile.minimum = all.low;
    profile.maximum = all.high;
  }
  profile.values = values.sparse();
  return profile;
}

}  // namespace quantscope::simd
