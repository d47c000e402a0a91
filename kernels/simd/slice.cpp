#include "kernels/simd/slice.h"

#include <algorithm>

#include "kernels/codec/load.h"
#include "kernels/schemes/codebook.h"
#include "kernels/schemes/fixed_bytes.h"
#include "kernels/schemes/grid_of.h"
#include "kernels/simd/packing.h"
#include "kernels/simd/read_ahead.h"
#include "kernels/statistics/tally.h"

namespace quantscope::simd {

Work::Work(const QuantizeJob& job)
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

Work::Work(const DecodeJob& job)
    : codec(codecOf(job.scheme)),
      super(&superFormatOf(job.scheme)),
      tree(book, codec.bits),
      levels(levelTableOf(job.scheme)),
      grid(gridOf(Layout(job.scheme, job.chunk.matrix), job.planes, kRunSize)) {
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
    vector.widen(weights.slice(first, static_cast<std::int64_t>(size)), run);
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

void decodeSlice(const Work& work, Range blocks, float* chunkValues) {
  const Loops& vector = loops();
  const Codec& codec = work.codec;
  const float* map = nestedScaleMap().data();
  std::vector<std::uint8_t> codes(work.grid.blockSize + kSlack);
  for (auto block = static_cast<std::uint32_t>(blocks.begin); block < blocks.end; ++block) {
    const Cell cell = work.grid.cell(block);
    const std::byte* record = work.grid.codes.at(cell.row, cell.blockInRow);
    float* out = chunkValues + cell.firstWeight;
    if (codec.coding == Coding::Cast) {
      vector.widen({record, floatTypeOf(codec.castTo), cell.size}, out);
    } else if (codec.superBlock == SuperBlock::None) {
      unpackCodes(codec, record, cell.size, codes.data());
      vector.decode(codec, work.levels, storedStep(codec, work.grid, cell, map), codes.data(),
                    cell.size, out);
    } else {
      unpackSuperBlock(*work.super, record, codes.data());
      const int size = work.super->groupSize;
      for (int first = 0; first < kSuperBlockSize; first += size) {
        vector.decode(codec, work.levels, storedStep(*work.super, record, first / size),
                      &codes[first], size, out + first);
      }
    }
  }
}

}  // namespace quantscope::simd
