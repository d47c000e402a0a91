#pragma once

#include <cuda_runtime_api.h>

#include "kernels/codec/grid.h"
#include "kernels/families/super_blocks/super_format.h"
#include "kernels/floats.h"
#include "kernels/slice.h"
#include "kernels/statistics/statistics.h"

// What the host and the kernels agree on.

namespace quantscope::cuda {

/// A thread takes up to this many consecutive weights of one block at a time: a unit.
constexpr std::uint32_t kUnit = 32;
constexpr std::uint32_t kWarpShift = 5;
constexpr std::uint32_t kWarp = 1U << kWarpShift;

/// A cast has no blocks. A warp takes this many weights at a time.
constexpr std::uint32_t kCastPiece = 256;

constexpr int kEncodeThreads = 256;
constexpr int kAnalyzeThreads = 384;

/// It divides both numbers of threads.
constexpr std::uint32_t kWidestTeam = 128;

/// A job's counters: the error (or weight) histogram, the scale histogram, the use of each rank,
/// and the blocks of each ScaleStatus (or the non-finite weights).
constexpr int kScaleCounters = Histogram::kKeyCount;
constexpr int kCodeCounters = kScaleCounters + Histogram::kKeyCount / 2;
constexpr int kStatusCounters = kCodeCounters + 256;
constexpr int kCounterCount = kStatusCounters + 256;

/// The uses of a lattice's rows follow. Other kernels keep no copy of these in shared memory.
constexpr int kRowCounters = kCounterCount;
constexpr int kJobCounterCount = kRowCounters + 2048;

/// What all jobs of a launch share.
struct SchemeConstants {
  Codec codec;
  const float* nestedMap = nullptr;
  SuperFormat super;
  int kind = 0;  ///< Of the SchemeType.
};

struct alignas(16) DeviceJob {
  Grid grid;
  void* weights = nullptr;  ///< Decoding writes here.
  FloatType type = FloatType::F32;
  std::uint32_t teamShift = 0;  ///< A team of 2^teamShift neighbouring threads takes each block.
  std::uint32_t rounds = 1;     ///< Units for each thread of the team.
  Extrema shared;               ///< Where the grid shares a scale.
  bool countsScales = true;
  bool aligned = false;  ///< See aligned.cuh.
  float perUnit = 1;
  float factor = 1;
  float* spreads = nullptr;  ///< Of each group of nested scales.
  const float* importance = nullptr;
  std::uint32_t columns = 1;      ///< Of the importance.
  std::uint32_t firstColumn = 0;  ///< That of the chunk's first weight.
  std::uint32_t firstSlice = 0;
  std::uint32_t sliceCount = 0;
  Codebook book;  ///< For decoding, its levels are by code.
};

/// What a slice or a job measured beside its counters. Summing these in a fixed order, without
/// atomics, makes the result the same on every run.
struct Sums {
  double errorSquares = 0;
  double decodedSquares = 0;
  double products = 0;
  std::uint64_t worst = 0;  ///< See rankOfError.
};

/// Orders errors by size, and equal ones earliest first.
QS_INLINE std::uint64_t rankOfError(float magnitude, std::uint32_t position) {
  return std::uint64_t{bitsOf(magnitude)} << 32 | ~position;
}

struct ProfileSums {
  double squares = 0;
  Extrema extrema;
};

struct alignas(8) Counter {
  std::uint32_t index = 0;
  std::uint32_t count = 0;
};

/// A job's result, which the GPU writes straight into pinned memory.
struct Report {
  Sums sums;
  ProfileSums profile;
  ExactSum exactSum;
  std::uint32_t used = 0;
  Counter counters[kJobCounterCount];  ///< The `used` that are not zero, in order.
};

/// All pointers are the device's.
struct Launch {
  /// One job travels with the launch, which saves a transfer and the wait for it.
  DeviceJob onlyJob;
  std::uint32_t blocksPerSlice = 0;
  const DeviceJob* jobs = nullptr;  ///< These two are null for one job.
  const Slice* slices = nullptr;
  std::uint32_t jobCount = 0;
  std::uint32_t sliceCount = 0;
  std::uint32_t alignedSliceCount = 0;  ///< Those of aligned jobs come first.
  std::uint32_t widestWeight = 0;       ///< In bytes.
  std::uint32_t* counters = nullptr;    ///< kJobCounterCount for each job; zero before and after.
  Sums* sums = nullptr;                 ///< One for each slice.
  ProfileSums* profileSums = nullptr;
  ExactSum* exactSums = nullptr;
  Report* reports = nullptr;

  QS_INLINE const DeviceJob& job(std::uint32_t index) const {
    return jobs != nullptr ? jobs[index] : onlyJob;
  }

  QS_INLINE Slice slice(std::uint32_t index) const {
    if (slices != nullptr) return slices[index];
    const std::uint32_t begin = index * blocksPerSlice;
    return {0, begin,
            index + 1 < onlyJob.sliceCount ? begin + blocksPerSlice : onlyJob.grid.blockCount()};
  }
};

void launchProfile(const Launch& launch, cudaStream_t stream);
void launchBlockMaxima(const SchemeConstants& constants, const Launch& launch, cudaStream_t stream);
void launchDecode(const SchemeConstants& constants, const Launch& launch, cudaStream_t stream);
void launchWidening(const SchemeConstants& constants, const Launch& launch, cudaStream_t stream);

bool launchByAlignedRule(Measures measures, const SchemeConstants& constants, const Launch& launch,
                         cudaStream_t stream);
void launchByRule(Measures measures, const SchemeConstants& constants, const Launch& launch,
                  cudaStream_t stream);
void launchBySearch(Measures measures, const SchemeConstants& constants, const Launch& launch,
                    cudaStream_t stream);
void launchSuperBlocks(Measures measures, const SchemeConstants& constants, const Launch& launch,
                       cudaStream_t stream);
void launchPlainRecords(Measures measures, const SchemeConstants& constants, const Launch& launch,
                        cudaStream_t stream);
void launchCast(Measures measures, const SchemeConstants& constants, const Launch& launch,
                cudaStream_t stream);

/// Follows whatever measures, and fills the reports.
void launchReport(const Launch& launch, cudaStream_t stream);

/// Fails where the build holds no code that this GPU can run.
cudaError_t checkKernels();

}  // namespace quantscope::cuda
