#pragma once

#include <cstdint>

#include "kernels/backend.h"

namespace quantscope {

/// How much a Quantizer holds, and how much it asks of its back end at once.
struct WorkLimits {
  std::int64_t residentBytes = 0;  ///< Weights that stay near the device between analyses.
  std::int64_t headroomBytes = 0;  ///< Device memory left to the back end and to other programs.
  std::int64_t slabBytes = 0;      ///< One allocation, which resident tensors share.
  std::int64_t stagingBytes = 0;   ///< Weights read at once. There are two such buffers.
  std::int64_t batchWeights = 0;   ///< In one call, which cannot be stopped. See costPerWeight.
  std::int64_t jobWeights = 0;     ///< In one job of such a call.
  std::int64_t resultBytes = 0;    ///< Remembered results.
};

/// `threads` is zero for every core.
WorkLimits defaultLimits(const Backend& backend, int threads);

/// `limits` for a GPU of which only `bytes` may be used, beside what CUDA itself takes.
WorkLimits withinDeviceMemory(WorkLimits limits, std::int64_t bytes);

/// The part of a GPU's `capacity` that a network gets, its slot included: what the weights leave,
/// but enough to compute in even if they must then be streamed.
std::int64_t bytesToLend(std::int64_t capacity, std::int64_t weightBytes, std::int64_t slotBytes);

}  // namespace quantscope
