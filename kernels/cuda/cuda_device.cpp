#include <fmt/core.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/cuda/batch.h"
#include "kernels/cuda/job_builder.h"
#include "kernels/cuda/reports.h"
#include "kernels/cuda/services.h"
#include "kernels/cuda/viterbi.h"
#include "kernels/feedback/trellis_solver.h"
#include "kernels/reference/scalar_device.h"

namespace quantscope::cuda {
namespace {

using Output = Batch::Output;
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
  const cudaError_t checked = checkKernels();
  if (checked == cudaErrorNoKernelImageForDevice || checked == cudaErrorInvalidDeviceFunction) {
    throw DeviceError(fmt::format("this build has no code for the {} (compute capability {}.{})",
                                  device.name, device.major, device.minor));
  }
  check(checked);
  return device;
}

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
                   .weights = stagedWeights(batch.staging(), jobs[i]),
                   .type = jobs[i].type});
      }
      const auto start = [&](const Launch& launch) { launchProfile(launch, batch.stream()); };
      for (const Report& report : batch.run(Output::Profile, multiprocessors, start)) {
        profiles[done] = profileFrom(report, jobs[done].count);
        ++done;
      }
    }
  }

  /// It writes the planes only if it measures nothing.
  void quantize(std::span<const QuantizeJob> jobs, Measures measures, ChunkFigures* results) const {
    const bool writes = measures == Measures::Nothing;
    const bool analyzes = measures == Measures::Statistics;
    const Output output = writes ? Output::Nothing : (analyzes ? Output::Errors : Output::Sum);
    inBatches(jobs, writes, [&](const JobBuilder& builder, Indices indices) {
      const auto reports = batch.run(output, multiprocessors, [&](const Launch& launch) {
        builder.path().quantize(measures, builder.constants(), launch, batch.stream());
      });
      if (!analyzes) {
        for (std::size_t i = 0; i < reports.size(); ++i)
          results[indices[i]].sum = reports[i].exactSum;
        return;
      }
      // For small tensors, reading the reports takes longer than filling them.
      tbb::parallel_for(
          tbb::blocked_range<std::size_t>(0, indices.size(), 16), [&](const auto& part) {
            for (std::size_t i = part.begin(); i < part.end(); ++i) {
              results[indices[i]].statistics = statisticsFrom(
                  reports[i], jobs[indices[i]], builder.constants().codec, builder.book());
            }
          });
    });
  }

  void decode(std::span<const DecodeJob> jobs, decltype(FastPath::decode) instead = nullptr) const {
    inBatches(jobs, false, [&](const JobBuilder& builder, Indices /*indices*/) {
      batch.run(Output::Nothing, multiprocessors, [&](const Launch& launch) {
        (instead ? instead : builder.path().decode)(builder.constants(), launch, batch.stream());
      });
    });
  }

  /// A launch serves one scheme. One that `writes` passes over the jobs that have no planes.
  template <typename AnyJob, typename Finish>
  void inBatches(std::span<const AnyJob> jobs, bool writes, Finish finish) const {
    std::vector<std::size_t> waiting(jobs.size());
    std::iota(waiting.begin(), waiting.end(), 0);
    std::erase_if(waiting, [&](std::size_t i) { return writes && jobs[i].planes.empty(); });
    for (auto next = waiting.begin(); next != waiting.end();) {
      const Scheme& scheme = schemeOf(jobs[*next]);
      const auto others = std::stable_partition(
          next, waiting.end(), [&](std::size_t i) { return schemeOf(jobs[i]) == scheme; });
      while (next != others) {
        batch.clear();
        const JobBuilder builder(scheme, batch.staging(), batch.stream(), writes);
        const auto first = next;
        while (next != others && !batch.full()) batch.add(builder.jobFor(jobs[*next++]));
        finish(builder, Indices(first, next));
      }
    }
  }
};

class CudaDevice final : public ScalarDevice {
 public:
  std::string name() const override { return "cuda"; }
  std::string deviceName() const override { return device_.name; }
  bool supports(const Scheme& scheme) const override { return fastPathOf(scheme) != nullptr; }
  std::unique_ptr<Multiplier> makeMultiplier() const override { return makeCudaMultiplier(); }
  std::unique_ptr<FeedbackSolver> makeSolver() const override { return makeCudaSolver(); }
  std::unique_ptr<TrellisSolver> makeTrellisSolver() const override {
    return makeCudaTrellisSolver();
  }
  const TileSearch& tileSearch() const override { return *tileSearch_; }
  std::unique_ptr<Comparer> makeComparer() const override { return makeCudaComparer(); }
  std::unique_ptr<KvWriter> makeKvWriter() const override { return makeCudaKvWriter(); }
  bool hasOwnMemory() const override { return true; }

  std::int64_t freeDeviceMemory() const override {
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total));
    return static_cast<std::int64_t>(free);
  }

  Buffer tryAllocate(std::int64_t bytes) override { return tryAllocateOnDevice(bytes); }
  Buffer allocateStaging(std::int64_t bytes) override { return allocatePinned(bytes); }

  void copy(void* to, const void* from, std::int64_t bytes) override {
    // The host's threads may move thousands of small pieces, and the driver takes them in turn.
    if (!isOnDevice(to) && !isOnDevice(from)) return ScalarDevice::copy(to, from, bytes);
    cudaStream_t stream = batches_.front().stream();
    check(cudaMemcpyAsync(to, from, static_cast<std::size_t>(bytes), cudaMemcpyDefault, stream));
    check(cudaStreamSynchronize(stream));
  }

  void convert(const Weights& from, FloatType type, void* to) override {
    if (type == from.type) return copy(to, from.data, from.count * bytesOf(type));
    if (from.count == 0) return;
    Batch& batch = batches_.front();
    batch.clear();
    const Weights staged{stagedWeights(batch.staging(), from), from.type, from.count};
    launchConversion(staged, type, batch.staging().output(to, from.count * bytesOf(type)),
                     batch.stream());
    check(cudaGetLastError());
    batch.staging().fetch();
    check(cudaStreamSynchronize(batch.stream()));
  }

  bool decodeToHalves(const DecodeJob& job, void* to) override {
    const FastPath* path = fastPathOf(job.scheme);
    if (path == nullptr || path->decode != launchDecode) return false;
    const DecodeJob redirected{job.scheme, job.chunk, job.planes, static_cast<float*>(to)};
    alone().decode({&redirected, 1}, launchDecodeToHalves);
    return true;
  }

  std::vector<std::uint8_t> handleOf(const Buffer& memory) const override {
    cudaIpcMemHandle_t handle{};
    if (cudaIpcGetMemHandle(&handle, memory.get()) == cudaSuccess) {
      return {std::begin(handle.reserved), std::end(handle.reserved)};
    }
    cudaGetLastError();
    return {};
  }

  std::vector<Profile> profile(std::span<const Weights> jobs) override {
    std::vector<Profile> profiles(jobs.size());
    shareOut(jobs.size(), [&](const Runner& runner, std::size_t first, std::size_t count) {
      runner.profile(jobs.subspan(first, count), profiles.data() + first);
    });
    return profiles;
  }

 private:
  std::vector<ChunkFigures> quantizeJobs(std::span<const QuantizeJob> jobs,
                                         Measures measures) override {
    std::vector<ChunkFigures> results(jobs.size());
    const bool analyzes = measures == Measures::Statistics;
    // An analysis writes the planes of the jobs that have some, in launches of their own.
    alone().quantize(jobs, analyzes ? Measures::Nothing : measures, results.data());
    if (!analyzes) return results;
    shareOut(jobs.size(), [&](const Runner& runner, std::size_t first, std::size_t count) {
      runner.quantize(jobs.subspan(first, count), measures, results.data() + first);
    });
    return results;
  }

  void decodeJobs(std::span<const DecodeJob> jobs) override { alone().decode(jobs); }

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
  std::unique_ptr<TileSearch> tileSearch_ = makeCudaTileSearch();
};

}  // namespace
}  // namespace quantscope::cuda

namespace quantscope {

std::unique_ptr<Device> makeCudaDevice() { return std::make_unique<cuda::CudaDevice>(); }

}  // namespace quantscope
