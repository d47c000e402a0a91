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

  __device__ void put(const Spot& spot, std::uint32_t value) const {
    if (spot.width == 0) return;
    atomicOr(words_ + spot.bit / 32, (value >> spot.shift & spot.mask()) << (spot.bit % 32));
  }

  /// Four words of four codes each.
  __device__ void putRun(const Spot& spot, const std::uint32_t* fours) const {
    if (spot.width == 0) return;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const std::uint32_t bits = fours[i] >> spot.shift & spot.mask() * 0x01010101U;
      atomicOr(words_ + spot.bit / 32 + i, bits << (spot.bit % 8));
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
struct SuperWalk {
  using Coder = AnyCoder;
  static constexpr bool kSearches = true;

  struct Found {
    SuperScale super;
    SubScale sub;
  };

  /// searchSuperBlock, with the groups side by side.
  __device__ static Found search(const Plan& plan, Team team, const Extrema& extrema,
                                 const TeamJudge<Coder>& judge) {
    const Line line = wishOfGroup<Coder::kMayShift>(plan.codec, extrema, judge);
    const Wishes wishes{team.largest(fabsf(line.scale), kAllLanes),
                        team.largest(fabsf(line.offset), kAllLanes),
                        team.largest(extrema.magnitude(), kAllLanes)};
    Found best;
    float leastError = 0;
#pragma unroll 1
    for (int attempt = 0; attempt < attemptsOf(plan.codec); ++attempt) {
      const SuperScale super = superScaleFor(plan.codec, plan.super, wishes, attempt);
      const GroupChoice choice = chooseSubScale(plan.codec, plan.super, super, line, judge);
      const float error = team.sum(choice.error);
      if (attempt > 0 && !clearlyLess(error, leastError)) continue;
      best = {super, choice.sub};
      leastError = error;
    }
    return best;
  }

  __device__ static void write(const Plan& plan, const Job& job, Team team, const Cell& cell,
                               bool real, const Found& found, const Loaded& loaded) {
    const SuperFormat& format = plan.super;
    const Words words = gatherUnit<Coder>(plan.codec, job, loaded);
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
  __device__ static void take(const Plan& plan, const Job& job, Team team, const Cell& cell,
                              bool real, Pass& pass) {
    const auto size = static_cast<std::uint32_t>(plan.super.groupSize);
    const Unit unit{cell.firstWeight + team.member() * size, size, 0, 0, true};
    float weights[kUnit];
    load(job, unit, weights);
    Extrema extrema;
    includeUnit(extrema, true, weights);

    const Found found =
        search(plan, team, extrema, {plan.codec, job, Team{0}, cell, unit, 1, weights});
    const Step step = found.super.stepOf(found.sub);
    const Loaded loaded{plan.codec, unit, weights, step, squaresSafely(extrema.magnitude())};
    if constexpr (Pass::kWrites) {
      write(plan, job, team, cell, real, found, loaded);
    } else if (real) {
      pass.takeScale(plan.codec, job, cell, {0, 0, found.super.scale.fate, step});
      pass.template takeUnit<Coder>(plan.codec, job, cell, loaded);
    }
    pass.endRound();
  }
};

}  // namespace

void launchSuperBlocks(Task task, const Plan& plan, const Launch& launch, cudaStream_t stream) {
  if (task == Task::Encode) return launchForCoding<SuperWalk, Encoding>(plan, launch, stream);
  launchForCoding<SuperWalk, Analysis>(plan, launch, stream);
}

}  // namespace quantscope::cuda
