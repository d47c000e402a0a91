#include <tbb/cache_aligned_allocator.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "kernels/families/super_blocks/packing.h"
#include "kernels/schemes/codebook.h"
#include "kernels/simd/lanes/block_lanes.h"
#include "kernels/simd/read_ahead.h"
#include "kernels/simd/run_meter.h"
#include "kernels/simd/slice.h"

namespace quantscope::simd {
namespace {

/// Consecutive blocks of one row.
struct Run {
  Cell first;
  std::uint32_t blocks = 0;
  std::uint32_t size = 0;  ///< In weights.
};

class SliceQuantizer {
 public:
  SliceQuantizer(const QuantizeJob& job, const PreparedJob& work, Measures measures)
      : job_(job),
        fit_(*job.fit),
        work_(work),
        codec_(work.codec),
        grid_(work.grid),
        measures_(measures),
        frame_{fit_.factor, 0, nestedScaleMap().data()},
        blocksPerRun_(
            std::clamp<std::uint32_t>(kRunSize / grid_.blockSize, 1, Scalings::kCapacity)),
        weights_(std::max(blocksPerRun_, 1U << grid_.bandShift) * std::size_t{grid_.blockSize} +
                 kSlack),
        importances_(codec_.effort > 0 || measures == Measures::Error ? weights_.size() : 0, 1.0F),
        decoded_(weights_.size()),
        ranks_(2 * weights_.size()) {
    if (measures == Measures::Statistics)
      meter_ = std::make_unique<RunMeter>(job.chunk.firstWeight);
  }

  /// `quantizeRun` is one of the three that follow.
  ChunkFigures quantize(Range blocks, void (SliceQuantizer::*quantizeRun)(const Run&)) {
    const auto end = static_cast<std::uint32_t>(blocks.end);
    for (auto block = static_cast<std::uint32_t>(blocks.begin); block < end;) {
      if (grid_.bandShift != 0) {
        quantizeTile(grid_.cell(block++));
        continue;
      }
      if (codec_.nested && block % kNestedGroup == 0 && measures_ != Measures::BlockMaxima) {
        openNestedGroup(block, std::min(block + kNestedGroup, end));
      }
      const Run run = load(block, end);
      block += run.blocks;
      if (measures_ == Measures::BlockMaxima) {
        forEachMagnitude(run, [&](float magnitude) { figures_.sum.add(magnitude * fit_.perUnit); });
      } else {
        (this->*quantizeRun)(run);
      }
    }
    if (meter_) figures_.statistics = meter_->finish(codec_, work_.book, work_.codeCount);
    return std::move(figures_);
  }

  void quantizeBlocks(const Run& run) {
    const Blocks blocks{loaded_, run.size, grid_.blockSize};
    if (grid_.sharesScale) {
      extrema_[0] = {fit_.minimum, fit_.maximum};
    } else {
      loops_.findExtrema(blocks, extrema_.data());
    }
    chooseScalings(blocks);
    if (!grid_.sharesScale || run.first.firstWeight == 0) {
      const bool counts = !grid_.sharesScale || job_.chunk.firstWeight == 0;
      if (meter_ && counts) meter_->addScales(scalings_, run.blocks);
      writeScales(run);
    }
    chooseRanks(blocks, run.first.firstWeight);
    writeCodes(run);
  }

  void quantizeSuperBlocks(const Run& run) {
    const SuperFormat& format = *work_.super;
    const auto groupSize = static_cast<std::size_t>(format.groupSize);
    const auto groups = static_cast<std::size_t>(format.groups());
    const Blocks blocks{loaded_, run.size, groupSize};
    loops_.findExtrema(blocks, extrema_.data());
    SuperChoice choices[kRunSize / kSuperBlockSize];
    lanes_.searchSuperBlocks(searchInputAt(0), format, extrema_.data(), run.blocks, choices);
    for (std::size_t i = 0; i < run.blocks; ++i) {
      const SuperChoice& choice = choices[i];
      for (std::size_t group = 0; group < groups; ++group) {
        scalings_.set(i * groups + group, {.status = choice.super.scale.status,
                                           .step = choice.super.stepOf(choice.subs[group])});
      }
    }
    if (meter_) meter_->addScales(scalings_, run.blocks * groups);
    chooseRanks(blocks, run.first.firstWeight);
    for (std::uint32_t i = 0; i < run.blocks && !job_.planes.empty(); ++i) {
      packSuperBlock(format, choices[i], &ranks_[std::size_t{i} * kSuperBlockSize],
                     grid_.codes.at(run.first.row, run.first.blockInRow + i));
    }
  }

  void cast(const Run& run) {
    const void* stored = loaded_;
    const float* decoded = loaded_;
    if (codec_.castTo != ScaleType::F32) {
      stored = ranks_.data();
      decoded = decoded_.data();
      const std::int64_t clipped =
          loops_.cast(codec_.castTo, loaded_, run.size,
                      reinterpret_cast<std::uint16_t*>(ranks_.data()), decoded_.data());
      if (meter_) meter_->addClipped(clipped);
    }
    if (meter_) {
      meter_->addWeights(loaded_, decoded, run.size,
                         job_.chunk.firstWeight + run.first.firstWeight);
    }
    if (job_.planes.empty()) return;
    std::memcpy(grid_.codes.at(0, run.first.blockInRow), stored,
                std::size_t{run.size} * codec_.bits / 8);
  }

 private:
  Run load(std::uint32_t block, std::uint32_t end) {
    const Cell first = grid_.cell(block);
    const std::uint32_t blocks =
        std::min({blocksPerRun_, grid_.blocksPerRow - first.blockInRow, end - block});
    const Cell last = grid_.cell(block + blocks - 1);
    const Run run{first, blocks, last.firstWeight + last.size - first.firstWeight};
    // Floats serve where they lie, if there are enough behind them for the loops to overrun.
    const Weights& all = job_.weights;
    if (all.type == FloatType::F32 && first.firstWeight + std::ssize(weights_) <= all.count) {
      loaded_ = static_cast<const float*>(all.data) + first.firstWeight;
    } else {
      loaded_ = weights_.data();
      widen(all.slice(first.firstWeight, run.size), weights_.data());
    }
    loadImportances(0, first.firstWeight, run.size);
    ahead_.aim(all, first.firstWeight, run.size);
    ahead_.step();
    return run;
  }

  void loadImportances(std::size_t at, std::uint32_t firstWeight, std::uint32_t size) {
    if (importances_.empty() || (!fit_.importance && grid_.bandShift == 0)) return;
    if (!fit_.importance) {
      std::fill_n(&importances_[at], size, 1.0F);
      return;
    }
    const std::vector<float>& columns = *fit_.importance;
    std::size_t column = (job_.chunk.firstWeight + firstWeight) % columns.size();
    for (std::size_t done = 0; done < size; column = 0) {
      const std::size_t count = std::min(size - done, columns.size() - column);
      std::copy_n(&columns[column], count, &importances_[at + done]);
      done += count;
    }
  }

  SearchInput searchInputAt(std::size_t at) const {
    return {codec_, work_.tree, loaded_ + at, &importances_[at],
            fit_.importance || grid_.bandShift != 0};
  }

  template <typename Visit>
  void forEachMagnitude(const Run& run, const Visit& visit) {
    loops_.findExtrema({loaded_, run.size, grid_.blockSize}, extrema_.data());
    for (std::uint32_t i = 0; i < run.blocks; ++i) visit(extrema_[i].magnitude());
  }

  void openNestedGroup(std::uint32_t first, std::uint32_t end) {
    frame_.spread = 0;
    for (std::uint32_t block = first; block < end;) {
      const Run run = load(block, end);
      forEachMagnitude(run, [&](float magnitude) {
        frame_.spread = greater(frame_.spread, fabsf(magnitude - frame_.factor));
      });
      block += run.blocks;
    }
    if (grid_.groupScales == nullptr) return;
    storeNumber(grid_.groupScales + std::size_t{first / kNestedGroup} * 4, bitsOf(frame_.spread),
                4);
  }

  /// From the extrema of the blocks, which are the loaded weights.
  void chooseScalings(const Blocks& blocks) {
    const std::size_t size = blocks.blockSize;
    const bool searches = codec_.effort > 0;
    const std::size_t inLanes = hasPlainScales(codec_) && fitLanes(size) ? blocks.count / size : 0;
    if (!searches || inLanes > 0) {
      const std::size_t count = (blocks.count + size - 1) / size;
      if (!lanes_.applyRule(codec_, extrema_.data(), count, scalings_))
        applyRule_(codec_, frame_, blocks, extrema_.data(), scalings_);
    }
    if (!searches) return;
    if (inLanes > 0)
      lanes_.searchBlocks(searchInputAt(0), size, extrema_.data(), inLanes, scalings_);
    for (std::size_t i = inLanes; i * size < blocks.count; ++i) {
      const std::size_t count = std::min(size, blocks.count - i * size);
      scalings_.set(i, search_(loops_, searchInputAt(i * size), count, frame_, extrema_[i]));
    }
  }

  /// As the reference, it fills up short rows with zeros of no importance.
  void quantizeTile(const Cell& tile) {
    const std::uint32_t height = grid_.heightOf(tile);
    const std::size_t count = std::size_t{height} * kTileSize;
    std::fill(weights_.begin(), weights_.end(), 0.0F);
    std::fill(importances_.begin(), importances_.end(), 0.0F);
    for (std::uint32_t down = 0; down < height; ++down) {
      const std::size_t at = std::size_t{down} * kTileSize;
      const std::uint32_t firstWeight = tile.firstWeight + down * grid_.columns;
      widen(job_.weights.slice(firstWeight, tile.size), &weights_[at]);
      loadImportances(at, firstWeight, tile.size);
    }
    loops_.findExtrema({weights_.data(), count, count}, extrema_.data());
    chooseScalings({weights_.data(), count, count});
    if (meter_) meter_->addScales(scalings_, 1);
    writeScales({tile, 1, tile.size});

    for (std::uint32_t down = 0; down < height; ++down) {
      const Cell row{tile.row + down, tile.blockInRow, tile.firstWeight + down * grid_.columns,
                     tile.size};
      chooseRanks({&weights_[std::size_t{down} * kTileSize], row.size, kTileSize}, row.firstWeight);
      writeCodes({row, 1, row.size});
    }
  }

  void chooseRanks(const Blocks& blocks, std::uint32_t firstWeight) {
    ahead_.step();
    loops_.chooseRanks(codec_, work_.tree, blocks, scalings_, ranks_.data(),
                       measures_ == Measures::Nothing ? nullptr : decoded_.data());
    ahead_.step();
    if (meter_) {
      meter_->addWeights(blocks.weights, decoded_.data(), blocks.count,
                         job_.chunk.firstWeight + firstWeight);
      meter_->addRanks(ranks_.data(), blocks.count, work_.codeCount);
    }
    if (measures_ != Measures::Error) return;
    const float* importance = &importances_[blocks.weights - loaded_];
    for (std::size_t i = 0; i < blocks.count; ++i) {
      figures_.sum.addError(importance[i], blocks.weights[i] - decoded_[i], fit_.perUnit);
    }
  }

  void writeCodes(const Run& run) {
    if (job_.planes.empty()) return;
    std::uint8_t* codes = ranks_.data();
    ranksToCodes(codec_, work_.book, codes, run.size);
    std::fill_n(codes + run.size, 32,
                paddingCode(codec_, work_.book, scalings_.stepOf(run.blocks - 1)));
    const bool adjacent =
        std::uint64_t{grid_.codes.setBytes} * 4 == std::uint64_t{grid_.blockSize} * codec_.bits &&
        grid_.blockSize % 8 == 0;
    if (codec_.interleaved && run.size == run.blocks * kRecordCodes &&
        grid_.blockSize == kRecordCodes) {
      return packRecords(codec_, codes, run.blocks,
                         grid_.codes.at(run.first.row, run.first.blockInRow),
                         grid_.codes.recordBytes);
    }
    const std::uint32_t each = adjacent ? run.size : grid_.blockSize;
    for (std::uint32_t first = 0, block = run.first.blockInRow; first < run.size; first += each) {
      packCodes(codec_, codes + first, std::min(each, run.size - first),
                grid_.codes.at(run.first.row, block++));
    }
  }

  void writeScales(const Run& run) const {
    if (job_.planes.empty()) return;
    // Local copies, as the compiler must assume that a stored byte changes any member.
    const auto write = [run, bytes = scaleBytesOf(codec_), swaps = codec_.bigEndianScale](
                           const FieldLocation location, const std::int32_t* numbers) {
      if (bytes == 2 && location.setBytes == 2 * location.recordBytes) {
        std::byte* out = location.at(run.first.row, run.first.blockInRow);
        for (std::size_t i = 0; i < run.blocks; ++i)
          storeNumber(out + i * location.recordBytes, static_cast<std::uint32_t>(numbers[i]), 2);
        return;
      }
      for (std::uint32_t i = 0; i < run.blocks; ++i) {
        const auto bits = static_cast<std::uint32_t>(numbers[i]);
        storeNumber(location.at(run.first.row, run.first.blockInRow + i),
                    swaps ? swapBytes(bits) : bits, bytes);
      }
    };
    write(grid_.scales, scalings_.scaleBits);
    if (codec_.hasOffset()) write(grid_.offsets, scalings_.offsetBits);
  }

  template <typename Element>
  using Scratch = std::vector<Element, tbb::cache_aligned_allocator<Element>>;

  Scalings scalings_{};
  std::array<Extrema, Scalings::kCapacity> extrema_;
  const Loops& loops_ = loops();
  const BlockLanes& lanes_ = blockLanes();
  BlockSearch search_ = blockSearch();
  const QuantizeJob& job_;
  const Fit& fit_;
  const PreparedJob& work_;
  const Codec codec_;
  const Grid grid_;
  RuleLoop applyRule_ = ruleLoopFor(codec_);
  Measures measures_;
  ScaleFrame frame_;
  std::uint32_t blocksPerRun_;
  Scratch<float> weights_;
  const float* loaded_ = weights_.data();  ///< The weights of the run or tile at hand.
  Scratch<float> importances_;
  Scratch<float> decoded_;
  Scratch<std::uint8_t> ranks_;  ///< With room for a cast's 16-bit values.
  std::unique_ptr<RunMeter> meter_;
  ReadAhead ahead_;
  ChunkFigures figures_;
};

}  // namespace

ChunkFigures quantizeBlockSlice(const QuantizeJob& job, const PreparedJob& work, Range blocks,
                                Measures measures) {
  return SliceQuantizer(job, work, measures).quantize(blocks, &SliceQuantizer::quantizeBlocks);
}

ChunkFigures quantizeSuperBlockSlice(const QuantizeJob& job, const PreparedJob& work, Range blocks,
                                     Measures measures) {
  return SliceQuantizer(job, work, measures).quantize(blocks, &SliceQuantizer::quantizeSuperBlocks);
}

ChunkFigures castSlice(const QuantizeJob& job, const PreparedJob& work, Range blocks,
                       Measures measures) {
  return SliceQuantizer(job, work, measures).quantize(blocks, &SliceQuantizer::cast);
}

}  // namespace quantscope::simd
