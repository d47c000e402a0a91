#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstring>
#include <map>
#include <mutex>

#include "engine/analysis/quantizer.h"
#include "kernels/copy_queue.h"
#include "kernels/device.h"

namespace quantscope::test {

/// What a test sets for its PretendGpu, and learns from it.
struct GpuState {
  std::int64_t capacity = 0;
  int callsUntilFailure = -1;
  int allocationsUntilFailure = INT_MAX;  ///< Then none succeeds, though memory seems to be free.
  std::atomic<std::int64_t> allocated = 0;
  std::int64_t largestStaging = 0;
  std::int64_t copiedBytes = 0;
  std::int64_t hostWeights = 0;  ///< Given to a kernel in host memory.
  int kernelCalls = 0;
  bool hasFastPaths = true;
  bool hasQueues = false;
  int queuedUntilFailure = -1;
  std::int64_t queuedBytes = 0;
};

/// The reference back end behind limited memory. Its addresses are mapped without any access, so
/// host code that touches them crashes; the data lies elsewhere.
class PretendGpu : public Device {
 public:
  explicit PretendGpu(GpuState& state) : state_(state) {}
  ~PretendGpu() override { EXPECT_TRUE(memory_.empty()) << "a buffer outlives its back end"; }

  std::string name() const override { return "cuda"; }
  std::string deviceName() const override { return "Pretend GPU"; }
  bool supports(const Scheme& /*scheme*/) const override { return state_.hasFastPaths; }
  std::unique_ptr<Multiplier> makeMultiplier() const override { throw DeviceError("no BLAS"); }
  std::unique_ptr<FeedbackSolver> makeSolver() const override { throw DeviceError("no BLAS"); }
  std::unique_ptr<TrellisSolver> makeTrellisSolver() const override {
    throw DeviceError("no BLAS");
  }
  const TileSearch& tileSearch() const override { return host_->tileSearch(); }
  std::unique_ptr<Comparer> makeComparer() const override { throw DeviceError("no comparer"); }
  std::unique_ptr<KvWriter> makeKvWriter() const override { throw DeviceError("no KV writer"); }

  bool hasOwnMemory() const override { return state_.capacity > 0; }
  std::int64_t freeDeviceMemory() const override { return state_.capacity - state_.allocated; }

  Buffer allocateStaging(std::int64_t bytes) override {
    if (state_.allocationsUntilFailure-- <= 0) throw DeviceError("out of memory");
    state_.largestStaging = std::max(state_.largestStaging, bytes);
    return host_->allocateStaging(bytes);
  }

  Buffer tryAllocate(std::int64_t bytes) override {
    if (bytes > freeDeviceMemory() || state_.allocationsUntilFailure-- <= 0) return {};
    auto* address = static_cast<std::byte*>(
        mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    const std::scoped_lock lock(mutex_);
    memory_[address].resize(bytes);
    state_.allocated += bytes;
    return {address, [this, bytes](std::byte* freed) {
              const std::scoped_lock freeing(mutex_);
              memory_.erase(freed);
              munmap(freed, bytes);
              state_.allocated -= bytes;
            }};
  }

  void copy(void* to, const void* from, std::int64_t bytes) override {
    mayFail();
    state_.copiedBytes += bytes;
    std::memcpy(const_cast<void*>(resolve(to, bytes)), resolve(from, bytes), bytes);
  }

  std::unique_ptr<CopyQueue> makeCopyQueue() override {
    return state_.hasQueues && hasOwnMemory() ? std::make_unique<LateQueue>(*this) : nullptr;
  }

  void convert(const Weights& from, FloatType type, void* to) override {
    Weights resolved = from;
    resolve(resolved);
    host_->convert(resolved, type, const_cast<void*>(resolve(to, from.count * bytesOf(type))));
  }

  std::vector<Profile> profile(std::span<const Weights> jobs) override {
    launch();
    std::vector<Weights> resolved(jobs.begin(), jobs.end());
    for (Weights& weights : resolved) resolve(weights);
    return host_->profile(resolved);
  }
  std::vector<Statistics> analyze(std::span<const QuantizeJob> jobs) override {
    return host_->analyze(launch(jobs));
  }
  void encode(std::span<const QuantizeJob> jobs) override { host_->encode(launch(jobs)); }
  void decode(std::span<const DecodeJob> jobs) override { host_->decode(jobs); }

  std::vector<ExactSum> sum(std::span<const QuantizeJob> jobs, Measures what) override {
    return host_->sum(launch(jobs), what);
  }

 private:
  /// It copies as late as it may, so that a buffer that is used too soon shows.
  class LateQueue : public CopyQueue {
   public:
    explicit LateQueue(PretendGpu& gpu) : gpu_(gpu) {}

    void start(void* to, const void* from, std::int64_t bytes) override {
      copies_.emplace_back(to, from, bytes);
    }

    void wait() override {
      const std::scoped_lock lock(gpu_.mutex_);
      for (const auto& [to, from, bytes] : std::exchange(copies_, {})) {
        if (gpu_.state_.queuedUntilFailure-- == 0) throw DeviceError("it fell off the bus");
        gpu_.state_.queuedBytes += bytes;
        std::memcpy(const_cast<void*>(gpu_.resolve(to, bytes)), from, bytes);
      }
    }

   private:
    PretendGpu& gpu_;
    std::vector<std::tuple<void*, const void*, std::int64_t>> copies_;
  };

  void mayFail() {
    if (state_.callsUntilFailure-- == 0) throw DeviceError("it fell off the bus");
  }

  void launch() {
    mayFail();
    ++state_.kernelCalls;
  }

  std::vector<QuantizeJob> launch(std::span<const QuantizeJob> jobs) {
    launch();
    std::vector<QuantizeJob> resolved(jobs.begin(), jobs.end());
    for (QuantizeJob& job : resolved) resolve(job.weights);
    return resolved;
  }

  void resolve(Weights& weights) {
    const void* data = resolve(weights.data, weights.count * bytesOf(weights.type));
    if (data == weights.data) state_.hostWeights += weights.count;
    weights.data = data;
  }

  const void* resolve(const void* pointer, std::int64_t bytes) {
    const auto* address = static_cast<const std::byte*>(pointer);
    const auto after = memory_.upper_bound(address);
    if (after == memory_.begin()) return pointer;
    const auto& [start, data] = *std::prev(after);
    if (address - start >= std::ssize(data)) return pointer;
    EXPECT_LE(address - start + bytes, std::ssize(data)) << "access beyond an allocation";
    return data.data() + (address - start);
  }

  GpuState& state_;
  std::unique_ptr<Device> host_ = makeReferenceDevice();
  std::map<const std::byte*, std::vector<std::byte>> memory_;
  std::mutex mutex_;  ///< For changing `memory_`, and for the queues' threads.
};

inline constexpr WorkLimits kRoomyLimits = {1 << 30, 0,       1 << 24, 1 << 22,
                                            1 << 24, 1 << 22, 1 << 24};

inline DeviceSetup pretendSetup(GpuState& state, WorkLimits limits = kRoomyLimits) {
  return {[&state] { return std::make_unique<PretendGpu>(state); },
          [limits](const Backend&, int) { return limits; }};
}

}  // namespace quantscope::test
