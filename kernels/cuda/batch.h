#pragma once

#include <functional>
#include <span>
#include <vector>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/memory.h"

namespace quantscope::cuda {

/// Collects jobs, cuts them into slices and runs them in one launch.
class Batch {
 public:
  enum class Measures { Nothing, Profile, Errors, Survey };

  Batch(cudaStream_t stream, int multiprocessors)
      : stream_(stream), multiprocessors_(multiprocessors), mirror_(stream) {}

  Mirror& mirror() { return mirror_; }
  void add(const Job& job) { jobs_.push_back(job); }
  bool full() const;

  /// Waits for the work. The reports, if it measures, are valid until the next run.
  std::span<const Report> run(Measures measures, const std::function<void(const Launch&)>& start);

  /// Begins a new batch, also after a failure.
  void clear();

 private:
  void cutIntoSlices(Measures measures);
  Launch send(Measures measures);

  cudaStream_t stream_;
  int multiprocessors_;
  Mirror mirror_;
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
