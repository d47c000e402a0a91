#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "kernels/cuda/batch.h"
#include "kernels/cuda/reports.h"
#include "kernels/schemes/codec_of.h"
#include "kernels/schemes/grid_of.h"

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

using Stream = std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)>;

Stream makeStream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, cudaStreamDestroy};
}

Job jobOf(const Layout& layout, std::span<const std::byte* const> planes, const void* weights,
          const Codebook& book) {
  Job job{
      .grid = gridOf(layout, planes, kUnit), .weights = const_cast<void*>(weights), .book = book};
  const auto units = static_cast<std::uint32_t>(ceilDiv(job.grid.blockSize, kUnit));
  job.teamShift = std::bit_width(std::min(units, kWarp) - 1);
  job.passes = static_cast<std::uint32_t>(ceilDiv(units, kWarp));
  return job;
}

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
                    .weights = const_cast<void*>(mirrored(jobs[i])),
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
    inBatches(
        jobs, [](const QuantizeJob& job) { return &job.fit->scheme; },
        [&](const QuantizeJob& job, const Codebook& book) { add(job, book, false); },
        [&](const Scheme& scheme, Indices indices) {
          const auto reports = batch_.run(Measures::Errors, [&](const Launch& launch) {
            launchAnalyze(codecOf(scheme), launch, stream());
          });
          const int codeCount = Layout(scheme, {}).codeCount();
          for (std::size_t i = 0; i < indices.size(); ++i) {
            results[indices[i]] = statisticsFrom(reports[i], jobs[indices[i]].chunk, codeCount);
          }
        });
    return results;
  }

  void encode(std::span<const QuantizeJob> jobs) override {
    inBatches(
        jobs,
        [](const QuantizeJob& job) { return job.planes.empty() ? nullptr : &job.fit->scheme; },
        [&](const QuantizeJob& job, const Codebook& book) { add(job, book, true); },
        [&](const Scheme& scheme, Indices /*indices*/) {
          batch_.run(Measures::Nothing, [&](const Launch& launch) {
            launchEncode(codecOf(scheme), launch, stream());
          });
        });
  }

  void decode(std::span<const DecodeJob> jobs) override {
    inBatches(
        jobs, [](const DecodeJob& job) { return &job.scheme; },
        [&](const DecodeJob& job, const Codebook& book) { add(job, book); },
        [&](const Scheme& scheme, Indices /*indices*/) {
          batch_.run(Measures::Nothing, [&](const Launch& launch) {
            launchDecode(codecOf(scheme), launch, stream());
          });
        });
  }

 private:
  cudaStream_t stream() const { return stream_.get(); }

  /// A launch serves one scheme. Jobs for which `schemeOf` gives null are passed over.
  template <typename AnyJob, typename SchemeOf, typename Add, typename Run>
  void inBatches(std::span<const AnyJob> jobs, SchemeOf schemeOf, Add add, Run run) {
    std::vector<std::size_t> waiting(jobs.size());
    std::iota(waiting.begin(), waiting.end(), 0);
    std::erase_if(waiting, [&](std::size_t i) { return schemeOf(jobs[i]) == nullptr; });
    for (auto next = waiting.begin(); next != waiting.end();) {
      const Scheme& scheme = *schemeOf(jobs[*next]);
      const Codebook book = codebookOf(scheme);
      const auto others = std::stable_partition(
          next, waiting.end(), [&](std::size_t i) { return *schemeOf(jobs[i]) == scheme; });
      while (next != others) {
        batch_.clear();
        const auto first = next;
        while (next != others && !batch_.full()) add(jobs[*next++], book);
        run(scheme, Indices(first, next));
      }
    }
  }

  const void* mirrored(const Weights& weights) {
    return batch_.mirror().input(weights.data, weights.count * bytesOf(weights.type));
  }

  void add(const QuantizeJob& job, const Codebook& book, bool writes) {
    const Layout layout(job.fit->scheme, job.chunk.matrix);
    std::vector<const std::byte*> planes;
    for (std::size_t i = 0; writes && i < job.planes.size(); ++i) {
      planes.push_back(
          static_cast<std::byte*>(batch_.mirror().output(job.planes[i], layout.planes()[i].bytes)));
    }
    Job order = jobOf(layout, planes, mirrored(job.weights), book);
    order.type = job.weights.type;
    order.shared = {job.fit->minimum, job.fit->maximum};
    order.countsScales = !order.grid.sharesScale || job.chunk.firstWeight == 0;
    batch_.add(order);
  }

  void add(const DecodeJob& job, const Codebook& book) {
    const Layout layout(job.scheme, job.chunk.matrix);
    std::vector<const std::byte*> planes;
    planes.reserve(job.planes.size());
    for (std::size_t i = 0; i < job.planes.size(); ++i) {
      planes.push_back(static_cast<const std::byte*>(
          batch_.mirror().input(job.planes[i], layout.planes()[i].bytes)));
    }
    void* values = batch_.mirror().output(job.values, job.chunk.matrix.size() * 4);
    batch_.add(jobOf(layout, planes, values, book));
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
