#include "engine/analysis/work_limits.h"

#include <tbb/info.h>

#include <algorithm>

namespace quantscope {

WorkLimits defaultLimits(const Backend& backend, int threads) {
  constexpr std::int64_t kMi = std::int64_t{1} << 20;
  constexpr std::int64_t kResultBytes = 192 * kMi;

  if (backend.hasOwnMemory()) {
    const std::int64_t free = backend.freeDeviceMemory();
    return {.residentBytes = free,
            .headroomBytes = std::clamp(free / 16, 512 * kMi, 2048 * kMi),
            .slabBytes = 1024 * kMi,
            .stagingBytes = 128 * kMi,
            .batchWeights = 16384 * kMi,
            .jobWeights = 512 * kMi,
            .resultBytes = kResultBytes};
  }

  // Some milliseconds of work for each thread, so that a stop is noticed at once.
  const std::int64_t cores = threads > 0 ? threads : tbb::info::default_concurrency();
  return {.residentBytes = 512 * kMi,
          .headroomBytes = 0,
          .slabBytes = 256 * kMi,
          .stagingBytes = 32 * kMi,
          .batchWeights = std::clamp<std::int64_t>(cores, 2, 16) * 4 * kMi,
          .jobWeights = 8 * kMi,
          .resultBytes = kResultBytes};
}

WorkLimits withinDeviceMemory(WorkLimits limits, std::int64_t bytes) {
  // Beside the resident weights there are those in transit, their planes, and their decoded floats.
  constexpr std::int64_t kBuffersInTransit = 6;
  constexpr std::int64_t kLeastStaging = std::int64_t{1} << 20;
  limits.stagingBytes = std::clamp(
      bytes / kBuffersInTransit, std::min(kLeastStaging, limits.stagingBytes), limits.stagingBytes);
  limits.residentBytes = std::clamp<std::int64_t>(bytes - kBuffersInTransit * limits.stagingBytes,
                                                  0, limits.residentBytes);
  return limits;
}

std::int64_t bytesToLend(std::int64_t capacity, std::int64_t weightBytes, std::int64_t slotBytes) {
  constexpr std::int64_t kLeast = std::int64_t{256} << 20;
  constexpr std::int64_t kComfortable = std::int64_t{4} << 30;
  constexpr std::int64_t kSlabWaste = std::int64_t{1} << 30;
  const std::int64_t needed = std::min(slotBytes + kComfortable, capacity / 8 * 7);
  return std::max({capacity - weightBytes - kSlabWaste, needed, slotBytes + kLeast});
}

}  // namespace quantscope
