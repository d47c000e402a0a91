#pragma once

#include <memory>
#include <string>

#include "kernels/backend.h"
#include "kernels/feedback_solver.h"
#include "kernels/kv/paged_cache.h"
#include "kernels/products/comparer.h"
#include "kernels/products/multiplier.h"

namespace quantscope {

class TrellisSolver;

/// A processor: its Backend, and the other services that work on the same memory.
class Device : public Backend {
 public:
  /// For output alone: "cuda", "cpu" or "reference".
  virtual std::string name() const = 0;

  /// For people, as "NVIDIA H100 80GB HBM3" or "CPU (AVX2, 8 threads)".
  virtual std::string deviceName() const = 0;

  /// Whether it has a fast path for the scheme. Without one, the host runs the family's code.
  virtual bool supports(const Scheme& scheme) const = 0;

  /// Rounds as `narrow` does. Either side may lie in host memory or the device's.
  virtual void convert(const Weights& from, FloatType type, void* to) = 0;

  /// Decodes straight to F16 in the device's own memory, at `to` instead of the job's `values`.
  /// False, with nothing done, where it has no kernel for that.
  virtual bool decodeToHalves(const DecodeJob& /*job*/, void* /*to*/) { return false; }

  /// With this another process can open memory from `tryAllocate`. Empty where none can.
  virtual std::vector<std::uint8_t> handleOf(const Buffer& /*memory*/) const { return {}; }

  /// The inner loop of the trellis's encoder. Any thread may call it.
  virtual const TileSearch& tileSearch() const = 0;

  /// These three load libraries that most work never needs. They throw DeviceError.
  virtual std::unique_ptr<Multiplier> makeMultiplier() const = 0;
  virtual std::unique_ptr<FeedbackSolver> makeSolver() const = 0;
  virtual std::unique_ptr<TrellisSolver> makeTrellisSolver() const = 0;

  virtual std::unique_ptr<Comparer> makeComparer() const = 0;
  virtual std::unique_ptr<KvWriter> makeKvWriter() const = 0;
};

/// SIMD on `threads` threads, or on every core for 0. Unlike a GPU it takes concurrent calls.
std::unique_ptr<Device> makeCpuDevice(int threads = 0);

/// Throws DeviceError with the reason where CUDA was not built in or there is no usable GPU.
std::unique_ptr<Device> makeCudaDevice();

/// The families' scalar code alone: the definition that the others are checked against.
std::unique_ptr<Device> makeReferenceDevice();

}  // namespace quantscope
