#pragma once

#include <functional>
#include <span>
#include <vector>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/memory.h"

namespace quantscope::cuda {

/// Collects jobs, cuts them into slices and runs them in one launch, on a stream of its own.
class Batch {
 public:
  /// What the reports hold.
  enum class Output { Nothing, Profile, Errors, Sum };

  static constexpr std::size_t kMostJobs = 128;

  explicit Batch(int multiprocessors) : multiprocessors_(multiprocessors) {}

  cudaStream_t stream() const { return stream_.get(); }
  DeviceStaging& staging() { return staging_; }
  void add(const DeviceJob& job) { jobs_.push_back(job); }
  bool full() const;

  /// Waits for the work, of which a weight has the costPerWeight `cost`. The reports, if any, are
  /// valid until the next run.
  std::span<const Report> run(Output output, std::int64_t cost,
                              const std::function<void(const Launch&)>& start);

  /// Begins a new batch, also after a failure.
  void clear();

 private:
  /// How a job is sliced. Listing the slices takes microseconds, which a lone job is spared.
  struct Cut {
    std::uint32_t job = 0;
    std::uint32_t blocksPerSlice = 0;
  };

  std::int64_t sliceWeights(Output output, std::int64_t cost) const;
  void cutIntoSlices(Output output, std::int64_t cost);
  void sendJobs(Launch& launch);
  Launch prepare(Output output);

  int multiprocessors_;
  Stream stream_ = makeStream();
  DeviceStaging staging_{stream()};
  std::vector<DeviceJob> jobs_;
  std::vector<Cut> cuts_;  ///< In the order of their slices.
  std::uint32_t sliceCount_ = 0;
  std::vector<Slice> slices_;
  Scratch hostJobs_{allocatePinned};
  Scratch deviceJobs_{allocateOnDevice};
  Scratch counters_{allocateOnDevice};
  Scratch sums_{allocateOnDevice};
  Scratch exactSums_{allocateOnDevice};
  Scratch reports_{allocatePinned};
  bool countersAreZero_ = false;
};

}  // namespace quantscope::cuda
