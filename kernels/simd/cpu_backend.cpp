#include <fmt/core.h>
#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <new>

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

void addSlices(std::vector<Slice>& slices, std::size_t job, std::int64_t count, std::int64_t most) {
  for (std::int64_t first = 0; first < count; first += most) {
    slices.push_back({job, {first, std::min(first + most, count)}});
  }
}

std::vector<Slice> slicesOf(const std::vector<simd::Work>& works) {
  std::vector<Slice> slices;
  for (std::size_t job = 0; job < works.size(); ++job) {
    const Grid& grid = works[job].grid;
    const Codec& codec = works[job].codec;
    const std::int64_t weights = codec.effort > 0 ? kSliceWeights / 4 : kSliceWeights;
    const std::int64_t blocks = ceilDiv(weights, std::int64_t{grid.blockSize} << grid.bandShift);
    addSlices(slices, job, grid.blockCount(), roundUp(blocks, codec.nested ? kNestedGroup : 1));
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

  /// Weights are kept in this, so no vector of them should straddle two cache lines.
  Buffer allocateStaging(std::int64_t bytes) override {
    static constexpr std::align_val_t kLine{64};
    return {static_cast<std::byte*>(::operator new(static_cast<std::size_t>(bytes), kLine)),
            [](std::byte* memory) { ::operator delete(memory, kLine); }};
  }

  std::vector<Profile> profile(std::span<const Weights> jobs) override {
    std::vector<Slice> slices;
    for (std::size_t job = 0; job < jobs.size(); ++job) {
      addSlices(slices, job, jobs[job].count, kSliceWeights);
    }
    return gather<Profile>(jobs.size(), slices, [&](const Slice& slice) {
      return simd::profileSlice(jobs[slice.job].slice(slice.range.begin, slice.range.size()));
    });
  }

  std::vector<Statistics> analyze(std::span<const QuantizeJob> jobs) override {
    std::vector<Statistics> results;
    for (simd::Findings& findings : quantize(jobs, simd::Measures::Statistics)) {
      results.push_back(std::move(findings.statistics));
    }
    return results;
  }

  void encode(std::span<const QuantizeJob> jobs) override {
    quantize(jobs, simd::Measures::Nothing);
  }

  std::vector<ExactSum> survey(std::span<const QuantizeJob> jobs, Survey what) override {
    const auto measures =
        what == Survey::Error ? simd::Measures::Error : simd::Measures::BlockMaxima;
    std::vector<ExactSum> sums;
    for (const simd::Findings& findings : quantize(jobs, measures)) sums.push_back(findings.sum);
    return sums;
  }

  void decode(std::span<const DecodeJob> jobs) override {
    const std::vector<simd::Work> works(jobs.begin(), jobs.end());
    const std::vector<Slice> slices = slicesOf(works);
    inParallel(slices.size(), [&](std::size_t i) {
      simd::decodeSlice(works[slices[i].job], slices[i].range, jobs[slices[i].job].values);
    });
  }

 private:
  std::vector<simd::Findings> quantize(std::span<const QuantizeJob> jobs, simd::Measures measures) {
    const std::vector<simd::Work> works(jobs.begin(), jobs.end());
    return gather<simd::Findings>(jobs.size(), slicesOf(works), [&](const Slice& slice) {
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
