#include <fmt/core.h>
#include <tbb/parallel_for.h>

#include <algorithm>

#include "kernels/cuda/batch_pool.h"
#include "kernels/cuda/job_builder.h"
#include "kernels/cuda/reports.h"
#include "kernels/cuda/services.h"
#include "kernels/cuda/viterbi.h"
#include "kernels/feedback/trellis_solver.h"
#include "kernels/reference/scalar_device.h"
#include "kernels/schemes/traits.h"

namespace quantscope::cuda {
namespace {

using Output = Batch::Output;
using Indices = std::span<const std::size_t>;
using JobList = std::vector<std::size_t>;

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

/// The jobs that are `wanted`, in parts that one launch can serve: of one scheme, and not too many.
template <typename AnyJob, typename Wanted>
std::vector<JobList> partsOf(std::span<const AnyJob> jobs, const Wanted& wanted) {
  std::vector<JobList> parts;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    if (!wanted(jobs[i])) continue;
    auto part = std::find_if(parts.rbegin(), parts.rend(), [&](const JobList& earlier) {
      return schemeOf(jobs[earlier.front()]) == schemeOf(jobs[i]);
    });
    const bool isNew = part == parts.rend() || part->size() == Batch::kMostJobs;
    (isNew ? parts.emplace_back() : *part).push_back(i);
  }
  return parts;
}

template <typename AnyJob>
std::vector<JobList> partsOf(std::span<const AnyJob> jobs) {
  return partsOf(jobs, [](const AnyJob&) { return true; });
}

/// Calls `finish(builder, indices)` whenever `batch` is full, which is once unless much is staged.
template <typename AnyJob, typename Finish>
void fillWith(Batch& batch, std::span<const AnyJob> jobs, Indices part, bool writes,
              const Finish& finish) {
  for (auto next = part.begin(); next != part.end();) {
    batch.clear();
    const JobBuilder builder(schemeOf(jobs[*next]), batch.staging(), batch.stream(), writes);
    const auto first = next;
    while (next != part.end() && !batch.full()) batch.add(builder.jobFor(jobs[*next++]));
    finish(builder, Indices(first, next));
  }
}

void profileIn(Batch& batch, std::span<const Weights> jobs, Profile* profiles) {
  for (std::size_t done = 0; done < jobs.size();) {
    batch.clear();
    for (std::size_t i = done; i < jobs.size() && !batch.full(); ++i) {
      const auto count = static_cast<std::uint32_t>(jobs[i].count);
      batch.add({.grid = {.rows = 1, .columns = count, .blocksPerRow = count},
                 .weights = stagedWeights(batch.staging(), jobs[i]),
                 .type = jobs[i].type});
    }
    const auto start = [&](const Launch& launch) { launchProfile(launch, batch.stream()); };
    for (const Report& report : batch.run(Output::Profile, 1, start)) {
      profiles[done] = profileFrom(report, jobs[done].count);
      ++done;
    }
  }
}

/// It writes the planes only if it measures nothing.
void quantizeIn(Batch& batch, std::span<const QuantizeJob> jobs, Indices part, Measures measures,
                std::span<ChunkFigures> results) {
  const bool writes = measures == Measures::Nothing;
  const bool analyzes = measures == Measures::Statistics;
  const Output output = writes ? Output::Nothing : (analyzes ? Output::Errors : Output::Sum);
  const std::int64_t cost = costPerWeight(schemeOf(jobs[part.front()]));
  fillWith(batch, jobs, part, writes, [&](const JobBuilder& builder, Indices indices) {
    const auto reports = batch.run(output, cost, [&](const Launch& launch) {
      builder.path().quantize(measures, builder.constants(), launch, batch.stream());
    });
    for (std::size_t i = 0; i < reports.size(); ++i) {
      ChunkFigures& result = results[indices[i]];
      if (analyzes) {
        result.statistics =
            statisticsFrom(reports[i], jobs[indices[i]], builder.constants().codec, builder.book());
      } else {
        result.sum = reports[i].exactSum;
      }
    }
  });
}

void decodeIn(Batch& batch, std::span<const DecodeJob> jobs,
              decltype(FastPath::decode) instead = nullptr) {
  for (const JobList& part : partsOf(jobs)) {
    fillWith(batch, jobs, part, false, [&](const JobBuilder& builder, Indices /*indices*/) {
      batch.run(Output::Nothing, 1, [&](const Launch& launch) {
        (instead ? instead : builder.path().decode)(builder.constants(), launch, batch.stream());
      });
    });
  }
}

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
  std::unique_ptr<CopyQueue> makeCopyQueue() override { return makeStreamQueue(); }

  void copy(void* to, const void* from, std::int64_t bytes) override {
    // The host's threads may move thousands of small pieces, and the driver takes them in turn.
    if (!isOnDevice(to) && !isOnDevice(from)) return ScalarDevice::copy(to, from, bytes);
    cudaStream_t stream = copying_.get();
    check(cudaMemcpyAsync(to, from, static_cast<std::size_t>(bytes), cudaMemcpyDefault, stream));
    check(cudaStreamSynchronize(stream));
  }

  void convert(const Weights& from, FloatType type, void* to) override {
    if (type == from.type) return copy(to, from.data, from.count * bytesOf(type));
    if (from.count == 0) return;
    batches_.use([&](Batch& batch) {
      batch.clear();
      const Weights staged{stagedWeights(batch.staging(), from), from.type, from.count};
      launchConversion(staged, type, batch.staging().output(to, from.count * bytesOf(type)),
                       batch.stream());
      check(cudaGetLastError());
      batch.staging().fetch();
      check(cudaStreamSynchronize(batch.stream()));
    });
  }

  bool decodeToHalves(const DecodeJob& job, void* to) override {
    const FastPath* path = fastPathOf(job.scheme);
    if (path == nullptr || path->decode != launchDecode) return false;
    const DecodeJob redirected{job.scheme, job.chunk, job.planes, static_cast<float*>(to)};
    batches_.use([&](Batch& batch) { decodeIn(batch, {&redirected, 1}, launchDecodeToHalves); });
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
    const std::size_t parts = (jobs.size() + Batch::kMostJobs - 1) / Batch::kMostJobs;
    sideBySide(parts, [&](Batch& batch, std::size_t part) {
      const std::size_t first = part * Batch::kMostJobs;
      profileIn(batch, jobs.subspan(first, std::min(Batch::kMostJobs, jobs.size() - first)),
                &profiles[first]);
    });
    return profiles;
  }

 private:
  std::vector<ChunkFigures> quantizeJobs(std::span<const QuantizeJob> jobs,
                                         Measures measures) override {
    std::vector<ChunkFigures> results(jobs.size());
    if (measures == Measures::Nothing || measures == Measures::Statistics) {
      // An analysis writes the planes of the jobs that have some, in launches of their own.
      const auto hasPlanes = [](const QuantizeJob& job) { return !job.planes.empty(); };
      for (const JobList& part : partsOf(jobs, hasPlanes)) {
        batches_.use([&](Batch& batch) { quantizeIn(batch, jobs, part, Measures::Nothing, {}); });
      }
    }
    if (measures == Measures::Nothing) return results;
    const std::vector<JobList> parts = partsOf(jobs);
    sideBySide(parts.size(), [&](Batch& batch, std::size_t part) {
      quantizeIn(batch, jobs, parts[part], measures, results);
    });
    return results;
  }

  void decodeJobs(std::span<const DecodeJob> jobs) override {
    batches_.use([&](Batch& batch) { decodeIn(batch, jobs); });
  }

  /// One launch then fills what the end of another leaves idle. Which batch takes a part does not
  /// change how that is cut, so sums repeat exactly.
  void sideBySide(std::size_t parts, const std::function<void(Batch&, std::size_t)>& work) {
    const auto workOn = [&](std::size_t part) {
      batches_.use([&](Batch& batch) { work(batch, part); });
    };
    parts == 1 ? workOn(0) : tbb::parallel_for(std::size_t{0}, parts, workOn);
  }

  cudaDeviceProp device_ = usableDevice();
  BatchPool batches_{device_.multiProcessorCount};
  Stream copying_ = makeStream();
  std::unique_ptr<TileSearch> tileSearch_ = makeCudaTileSearch();
};

}  // namespace
}  // namespace quantscope::cuda

namespace quantscope {

std::unique_ptr<Device> makeCudaDevice() { return std::make_unique<cuda::CudaDevice>(); }

}  // namespace quantscope
