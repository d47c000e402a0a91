#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/codec/exact_sum.h"
#include "kernels/floats.h"
#include "kernels/schemes/layout.h"
#include "kernels/statistics/statistics.h"

namespace quantscope {

/// All that is decided once for a tensor, before its chunks are encoded. See fit.h.
struct Fit {
  Scheme scheme;
  Matrix matrix;
  float minimum = 0;  ///< The range that a tensor-wide scale covers.
  float maximum = 0;
  float perUnit = 1;          ///< A power of two that brings every weight below 1.
  float factor = 1;           ///< What the scheme's scales are relative to; see ScaleFrame.
  std::vector<float> levels;  ///< By code, where they are stored with the tensor.
  /// By column, the largest being 1. Null where all columns count alike.
  std::shared_ptr<const std::vector<float>> importance;

  float importanceAt(std::int64_t weight) const {
    return importance ? (*importance)[weight % std::ssize(*importance)] : 1;
  }
};

/// What fitting can ask about a tensor, in units of 1 / Fit::perUnit.
enum class Survey {
  BlockMaxima,  ///< The sum of each block's largest magnitude.
  Error,        ///< The sum of squared errors, weighted by importance.
};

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

/// Memory that frees itself. It must not outlive the back end that gave it.
using Buffer = std::unique_ptr<std::byte[], std::function<void(std::byte*)>>;

/// The device failed or ran out of memory.
class DeviceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Does the arithmetic. All back ends give the same bytes, counts and histograms, and sums that
/// agree to 1e-6 and do not change from run to run.
///
/// Calls return when their work is done, and come from one thread at a time. A job's pointers may
/// lie in host memory or in a Buffer from `tryAllocate`; the former crosses the bus on each call.
/// One call serves many jobs at little more than the cost of one. A job has under 2^31 weights.
class Backend {
 public:
  virtual ~Backend() = default;

  /// "cuda", "cpu" or "reference".
  virtual std::string name() const = 0;

  /// For people, as "NVIDIA H100 80GB HBM3" or "CPU (AVX2, 8 threads)".
  virtual std::string deviceName() const = 0;

  /// Free bytes of the device's own memory. Zero where it computes in host memory.
  virtual std::int64_t freeDeviceMemory() const = 0;

  /// Memory in which weights can stay close to the device, or null if there is not enough.
  virtual Buffer tryAllocate(std::int64_t bytes) = 0;

  /// Host memory that crosses the bus at full speed.
  virtual Buffer allocateStaging(std::int64_t bytes) = 0;

  /// Copies between any two of host memory, staging and device memory.
  virtual void copy(void* to, const void* from, std::int64_t bytes) = 0;

  virtual std::vector<Profile> profile(std::span<const Weights> jobs) = 0;

  /// Quantizes and measures in one pass. `maxErrorAt` counts from the start of the tensor.
  /// `weightSquares` stays zero: it does not depend on the scheme, so take it from the Profile.
  virtual std::vector<Statistics> analyze(std::span<const QuantizeJob> jobs) = 0;

  /// Writes the bytes without measuring.
  virtual void encode(std::span<const QuantizeJob> jobs) = 0;

  virtual void decode(std::span<const DecodeJob> jobs) = 0;

  /// Serves fitTensor, so not for casts and super-blocks, which have nothing to fit.
  virtual std::vector<ExactSum> survey(std::span<const QuantizeJob> jobs, Survey what) = 0;
};

/// Plain scalar loops on one thread: the definition that the others are checked against.
std::unique_ptr<Backend> makeReferenceBackend();

/// SIMD on `threads` threads, or on every core for 0. Unlike the others it takes concurrent calls.
std::unique_ptr<Backend> makeCpuBackend(int threads = 0);

/// Throws DeviceError with the reason where CUDA was not built in or there is no usable GPU.
std::unique_ptr<Backend> makeCudaBackend();

}  // namespace quantscope
