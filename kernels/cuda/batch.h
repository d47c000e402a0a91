#pragma once

#include <functional>
#include <span>
#include <vector>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/stream.h"

namespace quantscope::cuda {

/// Collects jobs, cuts them into slices and runs them in one launch, on a stream of its own.
class Batch {
 public:
  enum class Measures { Nothing, Profile, Errors, Survey };

  static constexpr std::size_t kMostJobs = 128;

  cudaStream_t stream() const { return stream_.get(); }
  Mirror& mirror() { return mirror_; }
  void add(const Job& job) { jobs_.push_back(job); }
  bool full() const;

  /// Waits for the work, which is cut to occupy so many multiprocessors. The reports, if it
  /// measures, are valid until the next run.
  std::span<const Report> run(Measures measures, int multiprocessors,
                              const std::function<void(const Launch&)>& start);

  /// Begins a new batch, also after a failure.
  void clear();

 private:
  void cutIntoSlices(Measures measures, int multiprocessors);
  void sendOrders(Launch& launch);
  Launch prepare(Measures measures);

  Stream stream_ = makeStream();
  Mirror mirror_{stream()};
  std::vector<Job> jobs_;
  std::vector<Slice> slices_;
  Scratch hostOrders_{allocatePinned};
  Scratch deviceOrders_{allocateOnDevice};
  Scratch counters_{allocateOnDevice};
  Scratch sums_{allocateOnDevice};
  Scratch exactSums_{allocateOnDevice};
  Scratch reports_{allocatePinned};
  bool countersAreZero_ = false;
};

}  // namespace quantscope::cuda
