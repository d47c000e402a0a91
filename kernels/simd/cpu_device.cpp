#include <fmt/core.h>
#include <tbb/info.h>
#include <tbb/task_arena.h>

#include <algorithm>

#include "kernels/feedback/cpu_solver.h"
#include "kernels/reference/scalar_device.h"
#include "kernels/simd/group_searches.h"
#include "kernels/simd/lattice_loops.h"
#include "kernels/simd/slice.h"
#include "kernels/simd/viterbi.h"
#include "kernels/slice.h"

namespace quantscope {
namespace {

constexpr std::int64_t kSliceWeights = 1 << 18;

std::vector<Slice> slicesOf(const std::vector<simd::PreparedJob>& works) {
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

class CpuDevice final : public ScalarDevice, TileSearch {
 public:
  explicit CpuDevice(int threads) : threads_(threads), arena_(threads) {}

  std::string name() const override { return "cpu"; }

  std::string deviceName() const override {
    const std::string_view target = simd::loops().name;
    return fmt::format("CPU ({}, {} thread{})", target == "AVX3" ? "AVX-512" : target, threads_,
                       threads_ == 1 ? "" : "s");
  }

  bool supports(const Scheme& scheme) const override { return simd::fastPathOf(scheme) != nullptr; }
  const TileSearch& tileSearch() const override { return *this; }
  std::unique_ptr<FeedbackSolver> makeSolver() const override {
    return makeCpuSolver({simd::sweepLatticeBatchInVectors, simd::groupSearchInVectors});
  }
  std::unique_ptr<KvWriter> makeKvWriter() const override { return makeCpuKvWriter(threads_); }

  std::vector<Profile> profile(std::span<const Weights> jobs) override {
    std::vector<Slice> slices;
    for (std::size_t job = 0; job < jobs.size(); ++job) {
      addSlices(slices, job, jobs[job].count, kSliceWeights);
    }
    return gather<Profile>(jobs.size(), slices, [&](const Slice& slice) {
      return simd::profileSlice(jobs[slice.job].slice(slice.begin, slice.end - slice.begin));
    });
  }

 private:
  std::vector<ChunkFigures> quantizeJobs(std::span<const QuantizeJob> jobs,
                                         Measures measures) override {
    const std::vector<simd::PreparedJob> works(jobs.begin(), jobs.end());
    return gather<ChunkFigures>(jobs.size(), slicesOf(works), [&](const Slice& slice) {
      const auto quantize = simd::fastPathOf(schemeOf(jobs[slice.job]))->quantize;
      return quantize(jobs[slice.job], works[slice.job], {slice.begin, slice.end}, measures);
    });
  }

  void decodeJobs(std::span<const DecodeJob> jobs) override {
    const std::vector<simd::PreparedJob> works(jobs.begin(), jobs.end());
    const std::vector<Slice> slices = slicesOf(works);
    inParallel(slices.size(), [&](std::size_t i) {
      const auto [job, begin, end] = slices[i];
      simd::fastPathOf(jobs[job].scheme)->decode(works[job], {begin, end}, jobs[job].values);
    });
  }

  /// Even a single chunk has work for all threads, and for no others.
  void search(std::span<const std::int16_t> targets, int bits,
              std::uint32_t* rings) const override {
    arena_.execute([&] { simd::vectorTileSearch().search(targets, bits, rings); });
  }

  void inParallel(std::size_t count, const std::function<void(std::size_t)>& work) override {
    if (count == 1) return work(0);
    arena_.execute([&] { ScalarDevice::inParallel(count, work); });
  }

  int threads_;
  mutable tbb::task_arena arena_;
};

}  // namespace

std::unique_ptr<Device> makeCpuDevice(int threads) {
  const int cores = tbb::info::default_concurrency();
  return std::make_unique<CpuDevice>(threads > 0 ? std::min(threads, cores) : cores);
}

}  // namespace quantscope
