#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace quantscope {

/// A thread that runs jobs in the order of their arrival. Jobs must not throw.
class Lane {
 public:
  using Job = std::function<void()>;

  /// `whenIdle` runs on the lane's thread after each second without a job.
  explicit Lane(Job whenIdle = {});
  ~Lane() { finish(); }

  void push(std::uint64_t tag, Job job);

  /// Takes back the waiting job with this tag. Empty if there is none.
  Job withdraw(std::uint64_t tag);

  /// Runs the jobs that wait and ends the thread.
  void finish();

 private:
  void work();

  Job whenIdle_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::pair<std::uint64_t, Job>> waiting_;
  bool finishing_ = false;
  std::thread thread_;  ///< Last, as it uses the rest from its start.
};

}  // namespace quantscope
