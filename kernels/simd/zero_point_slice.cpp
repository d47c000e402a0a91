#include "kernels/simd/zero_point_slice.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "kernels/codec/packing.h"
#include "kernels/simd/run_meter.h"
#include "kernels/simd/zero_point_loops.h"

namespace quantscope::simd {
namespace {

/// Quantizes a slice in runs of whole blocks.
class ZeroPointQuantizer {
 public:
  ZeroPointQuantizer(const QuantizeJob& job, const PreparedJob& work, RunMeter* meter)
      : job_(job), work_(work), meter_(meter) {}

  void run(Range blocks) {
    const Grid& grid = work_.grid;
    const std::int64_t most =
        std::clamp<std::int64_t>(kRunSize / grid.blockSize, 1, Scalings::kCapacity);
    for (std::int64_t block = blocks.begin; block < blocks.end;) {
      // Only the last block of a run may be short, so a run stays within a row.
      const Cell first = grid.cell(static_cast<std::uint32_t>(block));
      const std::int64_t count =
          std::min({most, blocks.end - block, std::int64_t{grid.blocksPerRow - first.blockInRow}});
      const Cell last = grid.cell(static_cast<std::uint32_t>(block + count - 1));
      quantizeRun(first, last.firstWeight + last.size - first.firstWeight);
      block += count;
    }
  }

 private:
  void quantizeRun(const Cell& first, std::size_t count) {
    const std::size_t blockSize = work_.grid.blockSize;
    const std::int64_t position = job_.chunk.firstWeight + first.firstWeight;
    widen(job_.weights.slice(first.firstWeight, static_cast<std::int64_t>(count)), weights_.data());
    if (job_.fit->importance && work_.codec.effort > 0) loadImportances(position, count);
    loops().findExtrema({weights_.data(), count, blockSize}, extrema_);

    std::uint32_t block = 0;
    for (std::size_t at = 0; at < count; at += blockSize, ++block) {
      const std::size_t size = std::min(blockSize, count - at);
      const ZeroPointTrials trials(job_.fit->scheme, extrema_[block]);
      const ZeroPointGrid grid =
          trials.size() == 1 ? trials.best(nullptr)
                             : vector_.search(trials, &weights_[at], &importances_[at], size);
      vector_.encode(grid, &weights_[at], size, &codes_[at]);
      if (!job_.planes.empty()) store(grid, first.row, first.blockInRow + block, at, size);
      if (meter_ == nullptr) continue;
      vector_.decode(grid.scale.value, grid.zero, &codes_[at], size, &decoded_[at]);
      scalings_.set(block, {.status = grid.scale.status, .step = {.scale = grid.scale.value}});
    }
    if (meter_ == nullptr) return;
    meter_->addWeights(weights_.data(), decoded_.data(), count, position);
    meter_->addRanks(codes_.data(), count, work_.codeCount);
    meter_->addScales(scalings_, block);
  }

  void loadImportances(std::int64_t position, std::size_t count) {
    const std::vector<float>& columns = *job_.fit->importance;
    std::size_t column = position % columns.size();
    for (std::size_t done = 0; done < count; column = 0) {
      const std::size_t size = std::min(count - done, columns.size() - column);
      std::copy_n(&columns[column], size, &importances_[done]);
      done += size;
    }
  }

  void store(const ZeroPointGrid& levels, std::uint32_t row, std::uint32_t blockInRow,
             std::size_t at, std::size_t size) {
    const Grid& grid = work_.grid;
    std::fill_n(&codes_[at + size], kRecordCodes, 0);  // They pad the block's last byte.
    packCodes(work_.codec, &codes_[at], size, grid.codes.at(row, blockInRow));
    storeNumber(grid.scales.at(row, blockInRow), levels.scale.bits, bytesOf(work_.codec.scaleType));
    storeNumber(grid.offsets.at(row, blockInRow), static_cast<std::uint32_t>(levels.zero), 1);
  }

  const QuantizeJob& job_;
  const PreparedJob& work_;
  RunMeter* meter_;  ///< Null where no statistics are wanted.
  ZeroPointLoops vector_ = zeroPointLoops();
  std::size_t room_ = std::max<std::size_t>(kRunSize, work_.grid.blockSize) + kSlack;
  std::vector<float> weights_ = std::vector<float>(room_);
  std::vector<float> importances_ = std::vector<float>(room_, 1);
  std::vector<float> decoded_ = std::vector<float>(room_);
  std::vector<std::uint8_t> codes_ = std::vector<std::uint8_t>(room_);
  Extrema extrema_[Scalings::kCapacity];
  Scalings scalings_{};
};

/// Calls `visit(cell, codes, scale, zero point)` for each block.
void forEachZeroPointBlock(const PreparedJob& work, Range blocks, const auto& visit) {
  const Grid& grid = work.grid;
  std::vector<std::uint8_t> codes(grid.blockSize + kSlack);
  for (auto block = static_cast<std::uint32_t>(blocks.begin); block < blocks.end; ++block) {
    const Cell cell = grid.cell(block);
    unpackCodes(work.codec, grid.codes.at(cell.row, cell.blockInRow), cell.size, codes.data());
    std::uint32_t bits = 0;
    std::memcpy(&bits, grid.scales.at(cell.row, cell.blockInRow), bytesOf(work.codec.scaleType));
    const float zero = std::to_integer<std::uint8_t>(*grid.offsets.at(cell.row, cell.blockInRow));
    visit(cell, codes.data(), scaleValue(work.codec.scaleType, bits), zero);
  }
}

}  // namespace

ChunkFigures quantizeZeroPointSlice(const QuantizeJob& job, const PreparedJob& work, Range blocks,
                                    Measures measures) {
  const auto meter = measures == Measures::Statistics
                         ? std::make_unique<RunMeter>(job.chunk.firstWeight)
                         : nullptr;
  ZeroPointQuantizer(job, work, meter.get()).run(blocks);
  if (!meter) return {};
  return {meter->finish(work.codec, work.book, work.codeCount)};
}

void decodeZeroPointSlice(const PreparedJob& work, Range blocks, float* chunkValues) {
  const ZeroPointLoops vector = zeroPointLoops();
  forEachZeroPointBlock(
      work, blocks, [&](const Cell& cell, const std::uint8_t* codes, float scale, float zero) {
        vector.decode(scale, zero, codes, cell.size, chunkValues + cell.firstWeight);
      });
}

void countZeroPointCodes(const DecodeJob& job, Statistics& statistics) {
  const PreparedJob work(job);
  DenseHistogram scales;
  statistics.codeUse.assign(work.codec.codeCount(), 0);
  forEachZeroPointBlock(work, {0, work.grid.blockCount()},
                        [&](const Cell& cell, const std::uint8_t* codes, float scale, float) {
                          if (isFinite(scale)) scales.add(std::abs(scale));
                          if (scale == 0) ++statistics.zeroScales;
                          for (const std::uint8_t code : std::span(codes, cell.size))
                            ++statistics.codeUse[code];
                        });
  statistics.scales = scales.sparse();
}

}  // namespace quantscope::simd
