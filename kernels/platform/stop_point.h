#pragma once

#include <functional>

/// Lets work stop within calls that take no Task, such as a factorization or the opening of a file.
namespace quantscope {

/// While this lives, `stopPoint` on the same thread calls `check`, which throws to stop the work.
/// A loop may hand `check` on to its other threads.
class StopScope {
 public:
  explicit StopScope(std::function<void()> check);
  ~StopScope();
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;

 private:
  std::function<void()> check_;
  const std::function<void()>* outer_;
};

/// It serves in a parallel loop too: the thread that starts one takes part, and what that thread
/// throws cancels the others.
void stopPoint();

/// What `stopPoint` calls on this thread, for a scope on another whose steps are long.
std::function<void()> currentStopCheck();

}  // namespace quantscope
