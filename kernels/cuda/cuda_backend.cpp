#include <fmt/core.h>
#include <tbb/parallel_for.h>

#include <algorithm>

#include <numeric>

#include "kernels/cuda/batch.h"
#include "kernels/cuda/orders.h"
#include "kernels/cuda/reports.h"
#include "kernels/cuda/stream.h"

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
  if (codec.nested) launchBlockMaxima(plan, launch, stream);
  if (codec.effort > 0) return launchBySearch(task, plan, launch, stream);

  Launch even = launch;
  even.sliceCount = launch.evenSliceCount;
  if (even.sliceCount > 0 && launchByEvenRule(task, plan, even, stream)) {
    launch.slices += even.sliceCount;
    launch.sliceCount -= even.sliceCount;
    if (launch.sums != nullptr) launch.sums += even.sliceCount;
  }
  if (launch.sliceCount > 0) launchByRule(task, plan, launch, stream);
}

const Scheme* schemeOf(const QuantizeJob& job) { return &job.fit->scheme; }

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
    check(cudaMemcpyAsync(to, from, static_cast<std::size_t>(bytes), cudaMemcpyDefault, stream()));
    check(cudaStreamSynchronize(stream()));
  }

  std::vector<Profile> profile(std::span<const Weights> jobs) override {
    std::vector<Profile> profiles;
    while (profiles.size() < jobs.size()) {
      batch_.clear();
      for (std::size_t i = profiles.size(); i < jobs.size() && !batch_.full(); ++i) {
        const auto count = static_cast<std::uint32_t>(jobs[i].count);
        batch_.add({.grid = {.rows = 1, .columns = count, .blocksPerRow = count},
                    .weights = mirrored(batch_.mirror(), jobs[i]),
                    .type = jobs[i].type});
      }
      const auto start = [&](const Launch& launch) { launchProfile(launch, stream()); };
      for (const Report& report : batch_.run(Measures::Profile, start)) {
        profiles.push_back(profileFrom(report, jobs[profiles.size()].count));
      }
    }
    return profiles;
  }

  std::vector<Statistics> analyze(std::span<const QuantizeJob> jobs) override {
    encode(jobs);
    std::vector<Statistics> results(jobs.size());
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
    return results;
  }

  void encode(std::span<const QuantizeJob> jobs) override {
    const auto ifItWrites = [](const QuantizeJob& job) {
      return job.planes.empty() ? nullptr : schemeOf(job);
    };
    inBatches(jobs, ifItWrites, true, [&](const Orders& orders, Indices /*indices*/) {
      run(Measures::Nothing, Task::Encode, orders.plan());
    });
  }

  void decode(std::span<const DecodeJob> jobs) override {
    const auto itsScheme = [](const DecodeJob& job) { return &job.scheme; };
    inBatches(jobs, itsScheme, false, [&](const Orders& orders, Indices /*indices*/) {
      batch_.run(Measures::Nothing,
                 [&](const Launch& launch) { launchDecode(orders.plan(), launch, stream()); });
    });
  }

  std::vector<ExactSum> survey(std::span<const QuantizeJob> jobs, Survey what) override {
    std::vector<ExactSum> sums(jobs.size());
    inBatches(jobs, schemeOf, false, [&](const Orders& orders, Indices indices) {
      const auto maxima = [&](const Launch& launch) {
        launchBlockMaxima(orders.plan(), launch, stream());
      };
      const auto reports = what == Survey::Error
                               ? run(Measures::Survey, Task::Survey, orders.plan())
                               : batch_.run(Measures::Survey, maxima);
      for (std::size_t i = 0; i < indices.size(); ++i) sums[indices[i]] = reports[i].exactSum;
    });
    return sums;
  }

 private:
  cudaStream_t stream() const { return stream_.get(); }

  std::span<const Report> run(Measures measures, Task task, const Plan& plan) {
    return batch_.run(measures,
                      [&](const Launch& launch) { launchQuantize(task, plan, launch, stream()); });
  }

  /// A launch serves one scheme. Jobs for which `schemeFor` gives null are passed over.
  template <typename AnyJob, typename SchemeFor, typename Finish>
  void inBatches(std::span<const AnyJob> jobs, SchemeFor schemeFor, bool writes, Finish finish) {
    std::vector<std::size_t> waiting(jobs.size());
    std::iota(waiting.begin(), waiting.end(), 0);
    std::erase_if(waiting, [&](std::size_t i) { return schemeFor(jobs[i]) == nullptr; });
    for (auto next = waiting.begin(); next != waiting.end();) {
      const Scheme& scheme = *schemeFor(jobs[*next]);
      const auto others = std::stable_partition(
          next, waiting.end(), [&](std::size_t i) { return *schemeFor(jobs[i]) == scheme; });
      while (next != others) {
        batch_.clear();
        const Orders orders(scheme, batch_.mirror(), stream(), writes);
        const auto first = next;
        while (next != others && !batch_.full()) batch_.add(orders.jobFor(jobs[*next++]));
        finish(orders, Indices(first, next));
      }
    }
  }

  cudaDeviceProp device_ = usableDevice();
  Stream stream_ = makeStream();
  Batch batch_{stream(), device_.multiProcessorCount};
};

}  // namespace
}  // namespace quantscope::cuda

namespace quantscope {

std::unique_ptr<Backend> makeCudaBackend() { return std::make_unique<cuda::CudaBackend>(); }

}  // namespace quantscope
