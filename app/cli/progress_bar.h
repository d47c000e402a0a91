#pragma once

#include <chrono>
#include <string>

#include "engine/export/time_left.h"
#include "engine/task.h"

namespace quantscope::cli {

/// A task that stops on Ctrl-C. While it lasts, it draws its progress if standard error is a
/// terminal.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  Task& task() { return task_; }

  /// Makes room for a line of text. The next progress draws the bar again.
  void clear();

 private:
  using Clock = std::chrono::steady_clock;

  void update(Progress progress);

  std::string label_;
  bool onTerminal_;
  bool drawn_ = false;
  Clock::time_point started_ = Clock::now();
  Clock::time_point updated_ = started_;
  TimeLeft timeLeft_;
  Task task_;
};

/// Runs `work(task)` under a progress bar that is gone when the result arrives.
template <class Work>
auto withProgress(std::string label, const Work& work) {
  ProgressBar bar(std::move(label));
  return work(bar.task());
}

}  // namespace quantscope::cli
