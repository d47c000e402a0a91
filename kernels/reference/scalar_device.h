#pragma once

#include <cstring>
#include <functional>

#include "kernels/device.h"

namespace quantscope {

/// The reference, which runs every family's scalar code. The other devices derive from it, and take
/// over the schemes that they support. It reaches a job's memory only through `copy`, from any
/// thread, so that memory may be a GPU's.
class ScalarDevice : public Device {
 public:
  std::string name() const override { return "reference"; }
  std::string deviceName() const override { return "CPU (scalar reference)"; }
  bool supports(const Scheme& /*scheme*/) const override { return false; }
  std::unique_ptr<Multiplier> makeMultiplier() const override { return makeCpuMultiplier(); }
  std::unique_ptr<FeedbackSolver> makeSolver() const override { return makeCpuSolver(); }
  std::unique_ptr<TrellisSolver> makeTrellisSolver() const override;
  const TileSearch& tileSearch() const override;
  std::unique_ptr<Comparer> makeComparer() const override { return makeCpuComparer(); }
  std::unique_ptr<KvWriter> makeKvWriter() const override { return makeCpuKvWriter(1); }

  bool hasOwnMemory() const override { return false; }
  std::int64_t freeDeviceMemory() const override { return 0; }
  Buffer tryAllocate(std::int64_t bytes) override;
  Buffer allocateStaging(std::int64_t bytes) override;
  void copy(void* to, const void* from, std::int64_t bytes) override {
    if (bytes > 0) std::memcpy(to, from, static_cast<std::size_t>(bytes));
  }

  void convert(const Weights& from, FloatType type, void* to) override;

  std::vector<Profile> profile(std::span<const Weights> jobs) override;
  std::vector<Statistics> analyze(std::span<const QuantizeJob> jobs) final;
  void encode(std::span<const QuantizeJob> jobs) final { route(jobs, Measures::Nothing); }
  void decode(std::span<const DecodeJob> jobs) final;
  std::vector<ExactSum> sum(std::span<const QuantizeJob> jobs, Measures what) final;

 protected:
  // Overrides of these two get only jobs whose scheme the device supports.
  virtual std::vector<ChunkFigures> quantizeJobs(std::span<const QuantizeJob> jobs,
                                                 Measures measures);
  virtual void decodeJobs(std::span<const DecodeJob> jobs);

  /// On the threads of the caller's task arena, unless a device has its own.
  virtual void inParallel(std::size_t count, const std::function<void(std::size_t)>& work);

  /// Computes every part, and merges those of each job in order. As long as the parts do not depend
  /// on the number of threads, neither does any sum.
  template <typename Result, typename Parts, typename Compute>
  std::vector<Result> gather(std::size_t jobs, const Parts& parts, const Compute& compute) {
    std::vector<Result> each(parts.size());
    inParallel(parts.size(), [&](std::size_t i) { each[i] = compute(parts[i]); });
    std::vector<Result> results(jobs);
    for (std::size_t i = 0; i < parts.size(); ++i) results[parts[i].job].merge(each[i]);
    return results;
  }

 private:
  std::vector<ChunkFigures> route(std::span<const QuantizeJob> jobs, Measures measures);
};

}  // namespace quantscope
