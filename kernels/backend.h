#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/floats.h"
#include "kernels/platform/buffer.h"
#include "kernels/platform/device_error.h"
#include "kernels/schemes/family.h"
#include "kernels/statistics/statistics.h"

namespace quantscope {

class CopyQueue;

/// One chunk to quantize. Its weights must be finite.
struct QuantizeJob {
  const Fit* fit = nullptr;
  Chunk chunk;
  Weights weights;  ///< The chunk's own, starting at `chunk.firstWeight`.
  /// For each plane, room for `Layout::bytesOf(plane, chunk)`, aligned to the plane's type. Empty
  /// to write no bytes.
  std::vector<std::byte*> planes;
};

/// One chunk to decode.
struct DecodeJob {
  Scheme scheme;
  Chunk chunk;
  std::vector<const std::byte*> planes;  ///< As a QuantizeJob writes them.
  float* values = nullptr;
};

inline const Scheme& schemeOf(const QuantizeJob& job) { return job.fit->scheme; }
inline const Scheme& schemeOf(const DecodeJob& job) { return job.scheme; }

/// Does the arithmetic. All back ends give the same bytes, counts and histograms, and sums that
/// agree to 1e-6 and do not change from run to run.
///
/// Calls return when their work is done. Only those of `analyze` may come from several threads at
/// once. A job's pointers may lie in host memory or in a Buffer from `tryAllocate`; the former
/// crosses the bus on each call. One call serves many jobs at little more than the cost of one.
/// A job has under 2^31 weights.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Whether it computes in memory of its own, which the host cannot touch.
  virtual bool hasOwnMemory() const = 0;

  /// Free bytes of that memory, or zero if it has none.
  virtual std::int64_t freeDeviceMemory() const = 0;

  /// Memory in which weights can stay close to the device, or null if there is not enough.
  virtual Buffer tryAllocate(std::int64_t bytes) = 0;

  /// Host memory that crosses the bus at full speed.
  virtual Buffer allocateStaging(std::int64_t bytes) = 0;

  /// Copies between any two of host memory, staging and device memory.
  virtual void copy(void* to, const void* from, std::int64_t bytes) = 0;

  /// Null if it cannot copy beside its other calls.
  virtual std::unique_ptr<CopyQueue> makeCopyQueue();

  virtual std::vector<Profile> profile(std::span<const Weights> jobs) = 0;

  /// Quantizes and measures in one pass. `maxErrorAt` counts from the start of the tensor.
  /// `weightSquares` stays zero: it does not depend on the scheme, so take it from the Profile.
  virtual std::vector<Statistics> analyze(std::span<const QuantizeJob> jobs) = 0;

  /// Writes the bytes without measuring.
  virtual void encode(std::span<const QuantizeJob> jobs) = 0;

  virtual void decode(std::span<const DecodeJob> jobs) = 0;

  /// Measures::Error or BlockMaxima for fitTensor. The fast paths of casts and super-blocks, which
  /// have nothing to fit, lack it.
  virtual std::vector<ExactSum> sum(std::span<const QuantizeJob> jobs, Measures what) = 0;
};

}  // namespace quantscope
