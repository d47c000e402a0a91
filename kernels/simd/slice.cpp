#include "kernels/simd/slice.h"

#include <algorithm>
#include <memory>

#include "kernels/codec/load.h"
#include "kernels/schemes/grid_of.h"
#include "kernels/simd/packing.h"
#include "kernels/simd/run_meter.h"

namespace quantscope::simd {
namespace {

class SliceQuantizer {
 public:
  SliceQuantizer(const QuantizeJob& job, const Work& work, bool measures)
      : job_(job),
        work_(work),
        grid_(work.grid),
        blocksPerRun_(std::max(1U, kRunSize / grid_.blockSize)),
        weights_(std::size_t{blocksPerRun_} * grid_.blockSize + kSlack),
        decoded_(weights_.size()),
        codes_(weights_.size()),
        extrema_(blocksPerRun_),
        scalings_(blocksPerRun_),
        meter_(measures ? std::make_unique<RunMeter>(job.chunk.firstWeight) : nullptr) {}

  Statistics quantize(Range blocks) {
    for (auto block = static_cast<std::uint32_t>(blocks.begin); block < blocks.end;) {
      const Cell first = grid_.cell(block);
      const std::uint32_t count = std::min({blocksPerRun_, grid_.blocksPerRow - first.blockInRow,
                                            static_cast<std::uint32_t>(blocks.end) - block});
      block += count;
      quantizeRun(first, grid_.cell(block - 1));
    }
    return meter_ ? meter_->finish(work_.codeCount) : Statistics{};
  }

 private:
  /// A run is the blocks of one row from `first` to `last`.
  void quantizeRun(const Cell& first, const Cell& last) {
    const std::uint32_t size = last.firstWeight + last.size - first.firstWeight;
    const std::uint32_t count = last.blockInRow - first.blockInRow + 1;
    loops_.widen(job_.weights.slice(first.firstWeight, size), weights_.data());
    const Blocks blocks{weights_.data(), size, grid_.blockSize};
    chooseScalings(blocks, count);
    loops_.chooseCodes(work_.codec, work_.tree, blocks, scalings_.data(), codes_.data(),
                       decoded_.data());

    const bool ownsScales = !grid_.sharesScale || first.firstWeight == 0;
    const std::span scalings(scalings_.data(), grid_.sharesScale ? 1 : count);
    if (meter_) {
      const std::int64_t position = job_.chunk.firstWeight + first.firstWeight;
      meter_->addWeights(weights_.data(), decoded_.data(), size, position);
      meter_->addCodes(codes_.data(), size);
      if (!grid_.sharesScale || position == 0) meter_->addScales(scalings);
    }
    if (job_.planes.empty()) return;
    writeCodes(first, size, scalings.back().step);
    if (ownsScales) writeScales(first, scalings);
  }

  void chooseScalings(const Blocks& blocks, std::uint32_t count) {
    if (grid_.sharesScale) {
      std::fill_n(extrema_.begin(), count, Extrema{job_.fit->minimum, job_.fit->maximum});
    } else {
      loops_.findExtrema(blocks, extrema_.data());
    }
    const Codec codec = work_.codec;
    for (std::uint32_t i = 0; i < count; ++i) scalings_[i] = scalingByRule(codec, extrema_[i]);
  }

  void writeCodes(const Cell& first, std::uint32_t size, const Step& lastStep) {
    const Codec& codec = work_.codec;
    std::fill_n(codes_.begin() + size, 32, paddingCode(codec, work_.book, lastStep));
    std::byte* out = grid_.codes.at(first.row, first.blockInRow);
    const bool adjacent = grid_.codes.recordBytes * 8 == std::int64_t{grid_.blockSize} * codec.bits;
    if (adjacent) return packCodes(codec, codes_.data(), size, out);
    for (std::uint32_t i = 0; i < size; i += grid_.blockSize, out += grid_.codes.recordBytes) {
      packCodes(codec, &codes_[i], std::min(grid_.blockSize, size - i), out);
    }
  }

  void writeScales(const Cell& first, std::span<const Scaling> scalings) const {
    const int bytes = bytesOf(work_.codec.scaleType);
    std::uint32_t block = first.blockInRow;
    for (const Scaling& scaling : scalings) {
      storeNumber(grid_.scales.at(first.row, block), scaling.scaleBits, bytes);
      if (work_.codec.hasOffset()) {
        storeNumber(grid_.offsets.at(first.row, block), scaling.offsetBits, bytes);
      }
      ++block;
    }
  }

  const Loops& loops_ = loops();
  const QuantizeJob& job_;
  const Work& work_;
  const Grid grid_;
  std::uint32_t blocksPerRun_;
  std::vector<float> weights_;
  std::vector<float> decoded_;
  std::vector<std::uint8_t> codes_;
  std::vector<Extrema> extrema_;
  std::vector<Scaling> scalings_;
  std::unique_ptr<RunMeter> meter_;
};

}  // namespace

Work::Work(const Scheme& scheme, Matrix matrix, std::span<const std::byte* const> planes)
    : codec(codecOf(scheme)),
      book(codebookOf(scheme)),
      tree(book, codec.bits),
      levels(levelTableOf(scheme)) {
  const Layout layout(scheme, matrix);
  grid = gridOf(layout, planes, kRunSize);
  codeCount = layout.codeCount();
}

Profile profileSlice(const Weights& weights) {
  const Loops& vector = loops();
  Profile profile{.count = weights.count};
  DenseHistogram values;
  Extrema all;
  float run[kRunSize + kSlack] = {};
  for (std::int64_t first = 0; first < weights.count; first += kRunSize) {
    auto size = static_cast<std::size_t>(std::min<std::int64_t>(kRunSize, weights.count - first));
    vector.widen(weights.slice(first, static_cast<std::int64_t>(size)), run);
    double squares = vector.sumSquares(run, size);
    if (!std::isfinite(squares)) {
      const float* end = std::remove_if(run, run + size, [](float w) { return !isFinite(w); });
      profile.nonFinite += run + size - end;
      size = end - run;
      squares = vector.sumSquares(run, size);
    }
    if (size == 0) continue;
    Extrema extrema;
    vector.findExtrema({run, size, size}, &extrema);
    all.include(extrema.low);
    all.include(extrema.high);
    profile.sumSquares += squares;
    for (std::size_t i = 0; i < size; ++i) values.add(run[i]);
  }
  if (profile.nonFinite < profile.count) {
    profile.minimum = all.low;
    profile.maximum = all.high;
  }
  profile.values = values.sparse();
  return profile;
}

Statistics quantizeSlice(const QuantizeJob& job, const Work& work, Range blocks, bool measures) {
  return SliceQuantizer(job, work, measures).quantize(blocks);
}

void decodeSlice(const Work& work, Range blocks, float* chunkValues) {
  const Loops& vector = loops();
  std::vector<std::uint8_t> codes(work.grid.blockSize + kSlack);
  for (auto block = static_cast<std::uint32_t>(blocks.begin); block < blocks.end; ++block) {
    const Cell cell = work.grid.cell(block);
    unpackCodes(work.codec, work.grid.codes.at(cell.row, cell.blockInRow), cell.size, codes.data());
    vector.decode(work.codec, work.levels, storedStep(work.codec, work.grid, cell), codes.data(),
                  cell.size, chunkValues + cell.firstWeight);
  }
}

}  // namespace quantscope::simd
