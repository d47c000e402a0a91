#pragma once

#include <tbb/task_arena.h>

#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "kernels/cuda/batch.h"

namespace quantscope::cuda {

/// Lends a Batch to each of several threads. While one fills its batch or reads the reports, the
/// device works on the others.
class BatchPool {
 public:
  explicit BatchPool(int multiprocessors) {
    for (std::size_t i = 0; i < kBatches; ++i) {
      free_.push_back(batches_.emplace_back(std::make_unique<Batch>(multiprocessors)).get());
    }
  }

  /// Calls `work(Batch&)` as soon as one is free.
  template <typename Work>
  void use(const Work& work) {
    const auto giveBack = [this](Batch* batch) {
      const std::scoped_lock lock(mutex_);
      free_.push_back(batch);
      returned_.notify_one();
    };
    const std::unique_ptr<Batch, decltype(giveBack)> batch(take(), giveBack);
    // A loop within `work` must not pick up a task that waits for a batch too.
    tbb::this_task_arena::isolate([&] { work(*batch); });
  }

 private:
  /// Each takes 15 MiB of pinned memory once it is used.
  static constexpr std::size_t kBatches = 12;

  /// The one that was used last, which has its memory already.
  Batch* take() {
    std::unique_lock lock(mutex_);
    returned_.wait(lock, [&] { return !free_.empty(); });
    Batch* batch = free_.back();
    free_.pop_back();
    return batch;
  }

  std::vector<std::unique_ptr<Batch>> batches_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<Batch*> free_;
};

}  // namespace quantscope::cuda
