#include "kernels/cuda/blocks.cuh"

// A team takes a super-block, and each of its threads one group.

namespace quantscope::cuda {
namespace {

/// Builds a team's record in shared memory, as several threads have bits in most of its bytes.
class RecordWriter {
 public:
  __device__ explicit RecordWriter(Team team) : team_(team) {
    constexpr int kSmallestTeam = 8;
    __shared__ std::uint32_t records[Encoding::kThreads / kSmallestTeam][kLongestSuperRecord / 4];
    words_ = records[threadIdx.x >> team.shift];
    __syncwarp();
    for (std::uint32_t i = team.member(); i < kLongestSuperRecord / 4; i += team.size())
      words_[i] = 0;
    __syncwarp();
  }

  __device__ void put(const BitField& bitField, std::uint32_t value) const {
    if (bitField.width == 0) return;
    atomicOr(words_ + bitField.bit / 32, (value >> bitField.shift & bitField.mask())
                                             << (bitField.bit % 32));
  }

  /// Four words of four codes each.
  __device__ void putRun(const BitField& bitField, const std::uint32_t* fours) const {
    if (bitField.width == 0) return;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const std::uint32_t bits = fours[i] >> bitField.shift & bitField.mask() * 0x01010101U;
      atomicOr(words_ + bitField.bit / 32 + i, bits << (bitField.bit % 8));
    }
  }

  __device__ void store(std::byte* out, int bytes) const {
    const auto* halves = reinterpret_cast<const std::uint16_t*>(words_);
    for (int i = team_.member(); i < bytes / 2; i += team_.size())
      storeNumber(out + 2 * i, halves[i], 2);
  }

 private:
  Team team_;
  std::uint32_t* words_;
};

template <typename AnyCoder>
struct SuperBlockPolicy {
  using Coder = AnyCoder;
  static constexpr bool kSearches = true;

  struct Found {
    SuperScale super;
    SubScale sub;
  };

  /// searchSuperBlock, with the groups side by side.
  __device__ static Found search(const SchemeConstants& constants, Team team,
                                 const Extrema& extrema, const TeamEvaluator<Coder>& evaluator) {
    const Line line = idealLineOf<Coder::kMayShift>(constants.codec, extrema, evaluator);
    const LargestIdeals largest{team.largest(fabsf(line.scale), kAllLanes),
                                team.largest(fabsf(line.offset), kAllLanes),
                                team.largest(extrema.magnitude(), kAllLanes)};
    Found best;
    float leastError = 0;
#pragma unroll 1
    for (int attempt = 0; attempt < attemptsOf(constants.codec); ++attempt) {
      const SuperScale super = superScaleFor(constants.codec, constants.super, largest, attempt);
      const GroupChoice choice =
          chooseSubScale(constants.codec, constants.super, super, line, evaluator);
      const float error = team.sum(choice.error);
      if (attempt > 0 && !clearlyLess(error, leastError)) continue;
      best = {super, choice.sub};
      leastError = error;
    }
    return best;
  }

  __device__ static void write(const SchemeConstants& constants, const DeviceJob& job, Team team,
                               const Cell& cell, bool real, const Found& found,
                               const Loaded& loaded) {
    const SuperFormat& format = constants.super;
    const Words words = gatherUnit<Coder>(constants.codec, job, loaded);
    const RecordWriter record(team);
    const std::uint32_t group = team.member();
    const std::uint32_t run = group * format.groupSize / kRunLength;
    if (group == 0) record.put(format.scale, found.super.scale.bits);
    if (group == 0) record.put(format.offset, found.super.offset.bits);
    for (int part = 0; part < 2; ++part) {
      record.put(format.subScales[group][part], format.subScaleBits(found.sub.scale));
      record.put(format.subOffsets[group][part], found.sub.offset);
      record.putRun(format.runs[run][part], words.at);
      if (format.groupSize > kRunLength) record.putRun(format.runs[run + 1][part], words.at + 4);
    }
    __syncwarp();
    if (real) record.store(job.grid.codes.at(cell.row, cell.blockInRow), format.recordBytes);
  }

  template <typename Pass>
  __device__ static void take(const SchemeConstants& constants, const DeviceJob& job, Team team,
                              const Cell& cell, bool real, Pass& pass) {
    const auto size = static_cast<std::uint32_t>(constants.super.groupSize);
    const Unit unit{cell.firstWeight + team.member() * size, size, 0, 0, true};
    float weights[kUnit];
    load(job, unit, weights);
    Extrema extrema;
    includeUnit(extrema, true, weights);

    const Found found =
        search(constants, team, extrema, {constants.codec, job, Team{0}, cell, unit, 1, weights});
    const Step step = found.super.stepOf(found.sub);
    const Loaded loaded{constants.codec, unit, weights, step, squaresSafely(extrema.magnitude())};
    if constexpr (Pass::kWrites) {
      write(constants, job, team, cell, real, found, loaded);
    } else if (real) {
      pass.takeScale(constants.codec, job, cell, {0, 0, found.super.scale.status, step});
      pass.template takeUnit<Coder>(constants.codec, job, cell, loaded);
    }
    pass.endRound();
  }
};

}  // namespace

void launchSuperBlocks(Measures measures, const SchemeConstants& constants, const Launch& launch,
                       cudaStream_t stream) {
  if (measures == Measures::Nothing)
    return launchForCoding<SuperBlockPolicy, Encoding>(constants, launch, stream);
  launchForCoding<SuperBlockPolicy, Analysis>(constants, launch, stream);
}

}  // namespace quantscope::cuda
