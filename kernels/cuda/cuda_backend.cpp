#include <fmt/core.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/cuda/batch.h"
#include "kernels/cuda/orders.h"
#include "kernels/cuda/reports.h"

namespace quantscope::cuda {
namespace {

using Measures = Batch::Measures;
using Indices = std::span<const std::size_t>;

cudaDeviceProp usableDevice() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    int driver = 0;
    cudaDriverGetVersion(&driver);
    throw DeviceError(driver == 0 ? "no NVIDIA driver is installed"
                                  : fmt::format("the NVIDIA driver is too old for CUDA {}",
                                                CUDART_VERSION / 1000));
  }
  if (status == cudaErrorNoDevice) throw DeviceError("no NVIDIA GPU was found");
  check(status);

  cudaDeviceProp device{};
  check(cudaGetDeviceProperties(&device, 0));
  const cudaError_t probed = probeKernels();
  if (probed == cudaErrorNoKernelImageForDevice || probed == cudaErrorInvalidDeviceFunction) {
    throw DeviceError(fmt::format("this build has no code for the {} (compute capability {}.{})",
                                  device.name, device.major, device.minor));
  }
  check(probed);
  return device;
}

void launchQuantize(Task task, const Plan& plan, Launch launch, cudaStream_t stream) {
  const Codec& codec = plan.codec;
  if (codec.coding == Coding::Cast) return launchCast(task, plan, launch, stream);
  if (codec.superBlock != SuperBlock::None) return launchSuperBlocks(task, plan, launch, stream);

  Launch even = launch;
  even.sliceCount = codec.effort == 0 ? launch.evenSliceCount : 0;
  if (even.sliceCount > 0 && launchByEvenRule(task, plan, even, stream)) {
    if (even.sliceCount == launch.sliceCount) return;
    launch.slices += even.sliceCount;
    launch.sliceCount -= even.sliceCount;
    if (launch.sums != nullptr) launch.sums += even.sliceCount;
  }
  if (codec.nested) launchBlockMaxima(plan, launch, stream);
  (codec.effort == 0 ? launchByRule : launchBySearch)(task, plan, launch, stream);
}

const Scheme* schemeOf(const QuantizeJob& job) { return &job.fit->scheme; }

/// Takes jobs through a Batch, which has so many multiprocessors to itself.
struct Runner {
  Batch& batch;
  int multiprocessors = 0;

  void profile(std::span<const Weights> jobs, Profile* profiles) const {
    for (std::size_t done = 0; done < jobs.size();) {
      batch.clear();
      for (std::size_t i = done; i < jobs.size() && !batch.full(); ++i) {
        const auto count = static_cast<std::uint32_t>(jobs[i].count);
        batch.add({.grid = {.rows = 1, .columns = count, .blocksPerRow = count},
                   .weights = mirrored(batch.mirror(), jobs[i]),
                   .type = jobs[i].type});
      }
      const auto start = [&](const Launch& launch) { launchProfile(launch, batch.stream()); };
      for (const Report& report : batch.run(Measures::Profile, multiprocessors, start)) {
        profiles[done] = profileFrom(report, jobs[done].count);
        ++done;
      }
    }
  }

  void measure(std::span<const QuantizeJob> jobs, Statistics* results) const {
    inBatches(jobs, schemeOf, false, [&](const Orders& orders, Indices indices) {
      const auto reports = run(Measures::Errors, Task::Analyze, orders.plan());
      // For small tensors, reading the reports takes longer than filling them.
      tbb::parallel_for(
          tbb::blocked_range<std::size_t>(0, indices.size(), 16), [&](const auto& part) {
            for (std::size_t i = part.begin(); i < part.end(); ++i) {
              results[indices[i]] = statisticsFrom(reports[i], jobs[indices[i]].chunk,
                                                   orders.plan().codec, orders.book());
            }
          });
    });
  }

  void encode(std::span<const QuantizeJob> jobs) const {
    const auto ifItWrites = [](const QuantizeJob& job) {
      return job.planes.empty() ? nullptr : schemeOf(job);
    };
    inBatches(jobs, ifItWrites, true, [&](const Orders& orders, Indices /*indices*/) {
      run(Measures::Nothing, Task::Encode, orders.plan());
    });
  }

  void decode(std::span<const DecodeJob> jobs) const {
    const auto itsScheme = [](const DecodeJob& job) { return &job.scheme; };
    inBatches(jobs, itsScheme, false, [&](const Orders& orders, Indices /*indices*/) {
      const auto start = orders.plan().codec.coding == Coding::Cast ? launchWidening : launchDecode;
      batch.run(Measures::Nothing, multiprocessors,
                [&](const Launch& launch) { start(orders.plan(), launch, batch.stream()); });
    });
  }

  std::vector<ExactSum> survey(std::span<const QuantizeJob> jobs, Survey what) const {
    std::vector<ExactSum> sums(jobs.size());
    inBatches(jobs, schemeOf, false, [&](const Orders& orders, Indices indices) {
      const auto maxima = [&](const Launch& launch) {
        launchBlockMaxima(orders.plan(), launch, batch.stream());
      };
      const auto reports = what == Survey::Error
                               ? run(Measures::Survey, Task::Survey, orders.plan())
                               : batch.run(Measures::Survey, multiprocessors, maxima);
      for (std::size_t i = 0; i < indices.size(); ++i) sums[indices[i]] = reports[i].exactSum;
    });
    return sums;
  }

  std::span<const Report> run(Measures measures, Task task, const Plan& plan) const {
    return batch.run(measures, multiprocessors, [&](const Launch& launch) {
      launchQuantize(task, plan, launch, batch.stream());
    });
  }

  /// A launch serves one scheme. Jobs for which `schemeFor` gives null are passed over.
  template <typename AnyJob, typename SchemeFor, typename Finish>
  void inBatches(std::span<const AnyJob> jobs, SchemeFor schemeFor, bool writes,
                 Finish finish) const {
    std::vector<std::size_t> waiting(jobs.size());
    std::iota(waiting.begin(), waiting.end(), 0);
    std::erase_if(waiting, [&](std::size_t i) { return schemeFor(jobs[i]) == nullptr; });
    for (auto next = waiting.begin(); next != waiting.end();) {
      const Scheme& scheme = *schemeFor(jobs[*next]);
      const auto others = std::stable_partition(
          next, waiting.end(), [&](std::size_t i) { return *schemeFor(jobs[i]) == scheme; });
      while (next != others) {
        batch.clear();
        const Orders orders(scheme, batch.mirror(), batch.stream(), writes);
        const auto first = next;
        while (next != others && !batch.full()) batch.add(orders.jobFor(jobs[*next++]));
        finish(orders, Indices(first, next));
      }
    }
  }
};

class CudaBackend final : public Backend {
 public:
  std::string name() const override { return "cuda"; }
  std::string deviceName() const override { return device_.name; }

  std::int64_t freeDeviceMemory() const override {
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total));
    return static_cast<std::int64_t>(free);
  }

  Buffer tryAllocate(std::int64_t bytes) override { return tryAllocateOnDevice(bytes); }
  Buffer allocateStaging(std::int64_t bytes) override { return allocatePinned(bytes); }

  void copy(void* to, const void* from, std::int64_t bytes) override {
    cudaStream_t stream = batches_.front().stream();
    check(cudaMemcpyAsync(to, from, static_cast<std::size_t>(bytes), cudaMemcpyDefault, stream));
    check(cudaStreamSynchronize(stream));
  }

  std::vector<Profile> profile(std::span<const Weights> jobs) override {
    std::vector<Profile> profiles(jobs.size());
    shareOut(jobs.size(), [&](const Runner& runner, std::size_t first, std::size_t count) {
      runner.profile(jobs.subspan(first, count), profiles.data() + first);
    });
    return profiles;
  }

  std::vector<Statistics> analyze(std::span<const QuantizeJob> jobs) override {
    encode(jobs);
    std::vector<Statistics> results(jobs.size());
    shareOut(jobs.size(), [&](const Runner& runner, std::size_t first, std::size_t count) {
      runner.measure(jobs.subspan(first, count), results.data() + first);
    });
    return results;
  }

  void encode(std::span<const QuantizeJob> jobs) override { alone().encode(jobs); }
  void decode(std::span<const DecodeJob> jobs) override { alone().decode(jobs); }

  std::vector<ExactSum> survey(std::span<const QuantizeJob> jobs, Survey what) override {
    return alone().survey(jobs, what);
  }

 private:
  Runner alone() { return {batches_.front(), device_.multiProcessorCount}; }

  /// With many small jobs the host has as much to do as the device. Several threads, each with a
  /// stream, keep both busy. The shares depend on the count alone, so sums repeat exactly.
  void shareOut(std::size_t jobs,
                const std::function<void(const Runner&, std::size_t, std::size_t)>& work) {
    const std::size_t shares = std::clamp<std::size_t>(jobs / Batch::kMostJobs, 1, batches_.size());
    if (shares == 1) return work(alone(), 0, jobs);
    const int each = std::max(1, device_.multiProcessorCount / static_cast<int>(shares));
    tbb::parallel_for(std::size_t{0}, shares, [&](std::size_t share) {
      const std::size_t first = jobs * share / shares;
      work({batches_[share], each}, first, jobs * (share + 1) / shares - first);
    });
  }

  cudaDeviceProp device_ = usableDevice();
  static constexpr std::size_t kMostStreams = 6;
  std::array<Batch, kMostStreams> batches_;
};

}  // namespace
}  // namespace quantscope::cuda

namespace quantscope {

std::unique_ptr<Backend> makeCudaBackend() { return std::make_unique<cuda::CudaBackend>(); }

}  // namespace quantscope
