#include "kernels/reference/chunk_quantizer.h"

#include <algorithm>

#include "kernels/codec/grid.h"
#include "kernels/codec/load.h"
#include "kernels/reference/packed_bits.h"
#include "kernels/reference/scalar_judge.h"
#include "kernels/schemes/codebook.h"
#include "kernels/schemes/codec_of.h"
#include "kernels/statistics/tally.h"

namespace quantscope::reference {
namespace {

/// Weights that share a scale.
struct Group {
  std::vector<std::int64_t> places;  ///< Within the chunk.
  std::vector<float> weights;
  std::vector<float> importances;
  Extrema extrema;
};

class ChunkQuantizer {
 public:
  explicit ChunkQuantizer(const QuantizeJob& job)
      : job_(job),
        fit_(*job.fit),
        layout_(fit_.scheme, job.chunk.matrix),
        codec_(codecOf(fit_.scheme)),
        book_(codebookOf(fit_.scheme, fit_.levels)),
        frame_{fit_.factor, 0, nestedScaleMap().data()} {}

  Findings run() {
    for (std::size_t plane = 0; plane < job_.planes.size(); ++plane) {
      std::fill_n(job_.planes[plane], layout_.planes()[plane].bytes, std::byte{0});
    }
    tally_.sums.maxErrorAt = job_.chunk.firstWeight;
    if (job_.weights.count > 0) putShared();
    for (std::int64_t block = 0; block < layout_.blockCount(); ++block) {
      if (codec_.coding == Coding::Cast) {
        cast(block);
      } else if (codec_.superBlock != SuperBlock::None) {
        quantizeSuperBlock(block);
      } else {
        quantizeBlock(block);
      }
    }
    findings_.statistics = tally_.finish(job_.weights.count, layout_.codeCount());
    return findings_;
  }

 private:
  void put(Role role, std::int64_t block, std::int64_t item, std::uint32_t value) {
    if (job_.planes.empty()) return;
    for (const Field& field : layout_.fields()) {
      if (field.role == role) putItem(layout_, job_.planes, field, block, item, value);
    }
  }

  void putShared() {
    put(Role::TensorFactor, 0, 0, bitsOf(fit_.factor));
    for (std::int64_t code = 0; code < std::ssize(fit_.levels); ++code) {
      put(Role::Level, 0, code, bitsOf(fit_.levels[code]));
    }
  }

  void addTo(Group& group, Range range) const {
    for (std::int64_t i = range.begin; i < range.end; ++i) {
      group.places.push_back(i);
      group.weights.push_back(weightAt(job_.weights.data, job_.weights.type, i));
      group.importances.push_back(fit_.importanceAt(job_.chunk.firstWeight + i));
      group.extrema.include(group.weights.back());
    }
  }

  Group groupOf(Range range) const {
    Group group;
    addTo(group, range);
    return group;
  }

  /// Empty unless `block` is a tile's first. A search sees each row filled up with weights of no
  /// importance, which keeps its sums in the same order for every width.
  Group tileAt(std::int64_t block) const {
    Group tile;
    const std::int64_t row = block / layout_.blocksPerRow();
    const std::int64_t end = std::min(row + kTileSize, layout_.matrix().rows);
    for (std::int64_t down = 0; row % kTileSize == 0 && row + down < end; ++down) {
      addTo(tile, layout_.weightsOf(block + down * layout_.blocksPerRow()));
      const std::size_t filled = roundUp(std::ssize(tile.weights), kTileSize);
      tile.places.resize(filled, -1);
      tile.weights.resize(filled, 0);
      tile.importances.resize(filled, 0);
    }
    return tile;
  }

  ScalarJudge judgeOf(const Group& group) const {
    return {codec_, book_, group.weights, group.importances};
  }

  void openNestedGroup(std::int64_t block) {
    frame_.spread = 0;
    for (std::int64_t i = block; i < std::min(block + kNestedGroup, layout_.blockCount()); ++i) {
      const float magnitude = groupOf(layout_.weightsOf(i)).extrema.magnitude();
      frame_.spread = std::max(frame_.spread, std::abs(magnitude - frame_.factor));
    }
    put(Role::GroupScale, block, 0, bitsOf(frame_.spread));
  }

  Scaling scalingOf(Group& group) const {
    if (fit_.scheme.grouping == Grouping::Tensor) {
      return scalingByRule(codec_, frame_, {fit_.minimum, fit_.maximum});
    }
    if (codec_.effort > 0) return scalingBySearch(codec_, frame_, group.extrema, judgeOf(group));
    if (orderMatters(codec_, group.extrema)) {
      settleOrder(codec_, group.extrema,
                  *std::find_if(group.weights.begin(), group.weights.end(), [&](float weight) {
                    return std::abs(weight) == std::abs(group.extrema.low);
                  }));
    }
    return scalingByRule(codec_, frame_, group.extrema);
  }

  void quantizeBlock(std::int64_t block) {
    const Range range = layout_.weightsOf(block);
    Group group = fit_.scheme.grouping == Grouping::Tile ? tileAt(block) : groupOf(range);
    if (group.places.empty()) return;
    findings_.blockMaxima.add(group.extrema.magnitude() * fit_.perUnit);
    if (codec_.nested && block % kNestedGroup == 0) openNestedGroup(block);

    const Scaling scaling = scalingOf(group);
    put(Role::Scale, block, 0, scaling.scaleBits);
    put(Role::Offset, block, 0, scaling.offsetBits);
    if (fit_.scheme.grouping != Grouping::Tensor || job_.chunk.firstWeight == 0) {
      tally_.addScale(scaling.step.scale, scaling.fate);
    }
    chooseCodes(group, scaling.step);

    const int word = codec_.packing == Packing::BitPlanes ? 32 : 2;
    for (std::int64_t i = range.size(); codec_.packing != Packing::BitStream && i % word != 0;
         ++i) {
      put(Role::Code, block, i, paddingCode(codec_, book_, scaling.step));
    }
  }

  void quantizeSuperBlock(std::int64_t block) {
    const SuperFormat& format = superFormatOf(fit_.scheme);
    const Range range = layout_.weightsOf(block);
    std::vector<Group> groups;
    std::vector<Extrema> extrema;
    for (std::int64_t first = range.begin; first < range.end; first += format.groupSize) {
      extrema.push_back(groups.emplace_back(groupOf({first, first + format.groupSize})).extrema);
    }
    const SuperChoice choice = searchSuperBlock(codec_, format, extrema.data(),
                                                [&](int group) { return judgeOf(groups[group]); });
    put(Role::Scale, block, 0, choice.super.scale.bits);
    put(Role::Offset, block, 0, choice.super.offset.bits);
    for (int group = 0; group < format.groups(); ++group) {
      const SubScale sub = choice.subs[group];
      const Step step = choice.super.stepOf(sub);
      put(Role::SubScale, block, group, format.subScaleBits(sub.scale));
      put(Role::SubOffset, block, group, sub.offset);
      tally_.addScale(step.scale, choice.super.scale.fate);
      chooseCodes(groups[group], step);
    }
  }

  void cast(std::int64_t block) {
    const Group group = groupOf(layout_.weightsOf(block));
    for (std::size_t i = 0; i < group.places.size(); ++i) {
      const StoredScale value = roundScale(codec_.castTo, group.weights[i]);
      put(Role::Code, block, group.places[i], value.bits);
      Tally::countFate(tally_.sums, value.fate, 1);
      measure(group, i, value.value);
    }
  }

  void chooseCodes(const Group& group, const Step& step) {
    for (std::size_t i = 0; i < group.places.size(); ++i) {
      if (group.places[i] < 0) continue;
      const Coded coded = codeOf(codec_, book_, step.normalize(group.weights[i]));
      const std::uint32_t code = storedCode(codec_, book_, coded.rank);
      const std::int64_t block = layout_.blockOf(group.places[i]);
      put(Role::Code, block, group.places[i] - layout_.weightsOf(block).begin, code);
      ++tally_.codes[code];
      measure(group, i, step.decode(coded.level));
    }
  }

  void measure(const Group& group, std::size_t i, float decoded) {
    const float weight = group.weights[i];
    tally_.errors.add(weight - decoded);
    tally_.addSums(weight, decoded, job_.chunk.firstWeight + group.places[i]);
    findings_.error.addError(group.importances[i], weight - decoded, fit_.perUnit);
  }

  const QuantizeJob& job_;
  const Fit& fit_;
  Layout layout_;
  Codec codec_;
  Codebook book_;
  ScaleFrame frame_;
  Tally tally_;
  Findings findings_;
};

}  // namespace

Findings quantizeChunk(const QuantizeJob& job) { return ChunkQuantizer(job).run(); }

}  // namespace quantscope::reference
