#include <fmt/core.h>
#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>

#include "kernels/host_backend.h"
#include "kernels/simd/slice.h"

namespace quantscope {
namespace {

/// Slices do not depend on the number of threads, so neither does the order of any sum.
constexpr std::int64_t kSliceWeights = 1 << 18;

struct Slice {
  std::size_t job = 0;
  Range range;
};

void addSlices(std::vector<Slice>& slices, std::size_t job, std::int64_t count,
               std::int64_t weightsEach) {
  const std::int64_t most = std::max<std::int64_t>(1, kSliceWeights / weightsEach);
  for (std::int64_t first = 0; first < count; first += most) {
    slices.push_back({job, {first, std::min(first + most, count)}});
  }
}

std::vector<Slice> slicesOf(const std::vector<simd::Work>& works) {
  std::vector<Slice> slices;
  for (std::size_t job = 0; job < works.size(); ++job) {
    addSlices(slices, job, works[job].grid.blockCount(), works[job].grid.blockSize);
  }
  return slices;
}

class CpuBackend final : public HostBackend {
 public:
  explicit CpuBackend(int threads) : threads_(threads), arena_(threads) {}

  std::string name() const override { return "cpu"; }

  std::string deviceName() const override {
    const std::string_view target = simd::loops().name;
    return fmt::format("CPU ({}, {} thread{})", target == "AVX3" ? "AVX-512" : target, threads_,
                       threads_ == 1 ? "" : "s");
  }

  std::vector<Profile> profile(std::span<const Weights> jobs) override {
    std::vector<Slice> slices;
    for (std::size_t job = 0; job < jobs.size(); ++job) addSlices(slices, job, jobs[job].count, 1);
    return gather<Profile>(jobs.size(), slices, [&](const Slice& slice) {
      return simd::profileSlice(jobs[slice.job].slice(slice.range.begin, slice.range.size()));
    });
  }

  std::vector<Statistics> analyze(std::span<const QuantizeJob> jobs) override {
    return quantize(jobs, true);
  }

  void encode(std::span<const QuantizeJob> jobs) override { quantize(jobs, false); }

  void decode(std::span<const DecodeJob> jobs) override {
    std::vector<simd::Work> works;
    for (const DecodeJob& job : jobs) works.emplace_back(job.scheme, job.chunk.matrix, job.planes);
    const std::vector<Slice> slices = slicesOf(works);
    inParallel(slices.size(), [&](std::size_t i) {
      simd::decodeSlice(works[slices[i].job], slices[i].range, jobs[slices[i].job].values);
    });
  }

 private:
  std::vector<Statistics> quantize(std::span<const QuantizeJob> jobs, bool measures) {
    std::vector<simd::Work> works;
    for (const QuantizeJob& job : jobs) {
      works.emplace_back(job.fit->scheme, job.chunk.matrix, job.planes);
    }
    return gather<Statistics>(jobs.size(), slicesOf(works), [&](const Slice& slice) {
      return simd::quantizeSlice(jobs[slice.job], works[slice.job], slice.range, measures);
    });
  }

  /// Computes every slice, and merges those of each job in order.
  template <typename Result, typename Compute>
  std::vector<Result> gather(std::size_t jobs, const std::vector<Slice>& slices, Compute compute) {
    std::vector<Result> parts(slices.size());
    inParallel(slices.size(), [&](std::size_t i) { parts[i] = compute(slices[i]); });
    std::vector<Result> results(jobs);
    for (std::size_t i = 0; i < slices.size(); ++i) results[slices[i].job].merge(parts[i]);
    return results;
  }

  void inParallel(std::size_t count, const std::function<void(std::size_t)>& work) {
    if (count == 1) return work(0);
    arena_.execute([&] { tbb::parallel_for(std::size_t{0}, count, work); });
  }

  int threads_;
  tbb::task_arena arena_;
};

}  // namespace

std::unique_ptr<Backend> makeCpuBackend(int threads) {
  const int cores = tbb::info::default_concurrency();
  return std::make_unique<CpuBackend>(threads > 0 ? std::min(threads, cores) : cores);
}

}  // namespace quantscope
