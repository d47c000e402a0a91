#include "kernels/cuda/blocks.cuh"
#include "kernels/families/super_blocks/search.h"

// A team takes a super-block, and each of its threads one group.

namespace quantscope::cuda {
namespace {

/// Each thread looks up other fields, which constant memory would serve one after the other.
__device__ SuperFormat& sharedFormat() {
  __shared__ alignas(SuperFormat) std::byte bytes[sizeof(SuperFormat)];
  return *reinterpret_cast<SuperFormat*>(bytes);
}

/// Builds a team's record in shared memory, as several threads have bits in most of its bytes.
template <std::uint32_t kTeamSize>
class RecordWriter {
 public:
  __device__ RecordWriter() {
    __shared__ std::uint32_t records[Encoding::kThreads / kTeamSize][kWords];
    words_ = records[threadIdx.x / kTeamSize];
    __syncwarp();
#pragma unroll
    for (std::uint32_t i = 0; i < kWords; i += kTeamSize) {
      if (i + member() < kWords) words_[i + member()] = 0;
    }
    __syncwarp();
  }

  __device__ void put(BitField bitField, std::uint32_t value) const {
    if (bitField.width == 0) return;
    atomicOr(words_ + bitField.bit / 32, (value >> bitField.shift & bitField.mask())
                                             << (bitField.bit % 32));
  }

  /// Four words of four codes each.
  __device__ void putRun(BitField bitField, const std::uint32_t* fours) const {
    if (bitField.width == 0) return;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const std::uint32_t bits = fours[i] >> bitField.shift & bitField.mask() * 0x01010101U;
      atomicOr(words_ + bitField.bit / 32 + i, bits << (bitField.bit % 8));
    }
  }

  __device__ void store(std::byte* out, std::uint32_t bytes) const {
    if (isAligned(out, 4) && bytes % 4 == 0) return storeAs<std::uint32_t>(out, bytes);
    isAligned(out, 2) ? storeAs<std::uint16_t>(out, bytes) : storeAs<std::uint8_t>(out, bytes);
  }

 private:
  static constexpr std::uint32_t kWords = kLongestSuperRecord / 4;

  __device__ static std::uint32_t member() { return threadIdx.x % kTeamSize; }

  template <typename Piece>
  __device__ void storeAs(std::byte* out, std::uint32_t bytes) const {
    const auto* pieces = reinterpret_cast<const Piece*>(words_);
#pragma unroll
    for (std::uint32_t first = 0; first < kLongestSuperRecord / sizeof(Piece); first += kTeamSize) {
      const std::uint32_t i = first + member();
      if (i < bytes / sizeof(Piece)) __stwb(reinterpret_cast<Piece*>(out) + i, pieces[i]);
    }
  }

  std::uint32_t* words_;
};

/// What a kernel knows as constants keeps the cost of making each candidate small.
template <typename AnyCoder, ScaleRule kRule, std::uint32_t kGroupSize>
struct SuperBlockPolicy {
  using Coder = AnyCoder;
  static constexpr int kRegisters = kGroupSize == kUnit ? kSearchRegisters : kHalfSearchRegisters;
  static constexpr std::uint32_t kTeamSize = kSuperBlockSize / kGroupSize;

  __device__ static void prepare(const SchemeConstants& constants) {
    if (threadIdx.x == kWarp) sharedFormat() = constants.super;
  }

  /// Whole warps come here together.
  __device__ static float largestInTeam(float value) {
#pragma unroll
    for (std::uint32_t apart = 1; apart < kTeamSize; apart *= 2) {
      value = greater(value, __shfl_xor_sync(kAllLanes, value, apart));
    }
    return value;
  }

  struct Found {
    SuperScale super;
    SubScale sub;
  };

  /// searchSuperBlock, with the groups side by side.
  __device__ static Found search(const Codec& codec, const SuperFormat& format, Team team,
                                 const Extrema& extrema,
                                 const TeamEvaluator<Coder, kGroupSize>& evaluator) {
    const Line line = idealLineOf < kRule == ScaleRule::Span > (codec, extrema, evaluator);
    const LargestIdeals largest{largestInTeam(fabsf(line.scale)), largestInTeam(fabsf(line.offset)),
                                largestInTeam(extrema.magnitude())};
    Found best;
    float leastError = 0;
#pragma unroll 1
    for (int attempt = 0; attempt < attemptsOf(codec); ++attempt) {
      const SuperScale super = superScaleFor(codec, format, largest, attempt);
      const GroupChoice choice = chooseSubScale(codec, format, super, line, evaluator);
      if (attemptsOf(codec) == 1) return {super, choice.sub};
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
    const SuperFormat& format = sharedFormat();
    const Words words = gatherUnit<Coder>(constants.codec, job, loaded);
    const RecordWriter<kTeamSize> record;
    const std::uint32_t group = team.member();
    const std::uint32_t run = group * kGroupSize / kRunLength;
    if (group == 0) record.put(format.scale, found.super.scale.bits);
    if (group == 0) record.put(format.offset, found.super.offset.bits);
#pragma unroll
    for (int part = 0; part < 2; ++part) {
      record.put(format.subScales[group][part], format.subScaleBits(found.sub.scale));
      if (kRule == ScaleRule::Span) record.put(format.subOffsets[group][part], found.sub.offset);
      record.putRun(format.runs[run][part], words.at);
      if (kGroupSize > kRunLength) record.putRun(format.runs[run + 1][part], words.at + 4);
    }
    __syncwarp();
    if (real) record.store(job.grid.codes.at(cell.row, cell.blockInRow), format.recordBytes);
  }

  template <typename Pass>
  __device__ static void take(const SchemeConstants& constants, const DeviceJob& job, Team team,
                              const Cell& cell, bool real, Pass& pass) {
    const Unit unit{cell.firstWeight + team.member() * kGroupSize, kGroupSize, 0, 0, true};
    float weights[kUnit];
    load(job, unit, weights);
    Extrema extrema;
    includeUnit<kGroupSize>(extrema, true, weights);

    Codec codec = constants.codec;
    codec.rule = kRule;
    Cell group = cell;
    group.size = kGroupSize;
    const Found found = search(codec, constants.super, team, extrema,
                               {codec, job, Team{0}, group, unit, 1, weights});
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

template <typename Coder, ScaleRule kRule, std::uint32_t kGroupSize>
void launchAs(Measures measures, const SchemeConstants& constants, const Launch& launch,
              cudaStream_t stream) {
  using Policy = SuperBlockPolicy<Coder, kRule, kGroupSize>;
  if (measures == Measures::Nothing)
    return launchKernel<Policy, Encoding>(constants, launch, stream);
  launchKernel<Policy, Analysis>(constants, launch, stream);
}

auto launcherOf(const Codec& codec, const SuperFormat& format) {
  using enum ScaleRule;
  if (codec.coding == Coding::Codebook) return launchAs<CodebookCoder, SignedPeak, 32>;
  if (codec.coding == Coding::SmallFloat) return launchAs<SmallFloatCoder, Magnitude, 16>;
  if (!codec.hasOffset()) return launchAs<AffineCoder, SignedPeak, 16>;
  return format.groupSize == 16 ? launchAs<AffineCoder, Span, 16> : launchAs<AffineCoder, Span, 32>;
}

}  // namespace

void launchSuperBlocks(Measures measures, const SchemeConstants& constants, const Launch& launch,
                       cudaStream_t stream) {
  launcherOf(constants.codec, constants.super)(measures, constants, launch, stream);
}

}  // namespace quantscope::cuda
