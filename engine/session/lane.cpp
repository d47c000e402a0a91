#include "engine/session/lane.h"

#include <algorithm>
#include <chrono>

namespace quantscope {

Lane::Lane(Job whenIdle) : whenIdle_(std::move(whenIdle)), thread_([this] { work(); }) {}

void Lane::push(std::uint64_t tag, Job job) {
  const std::lock_guard lock(mutex_);
  waiting_.emplace_back(tag, std::move(job));
  changed_.notify_one();
}

Lane::Job Lane::withdraw(std::uint64_t tag) {
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(waiting_.begin(), waiting_.end(),
                                  [tag](const auto& entry) { return entry.first == tag; });
  if (found == waiting_.end()) return {};
  Job job = std::move(found->second);
  waiting_.erase(found);
  return job;
}

void Lane::finish() {
  {
    const std::lock_guard lock(mutex_);
    finishing_ = true;
    changed_.notify_one();
  }
  if (thread_.joinable()) thread_.join();
}

void Lane::work() {
  const auto called = [this] { return finishing_ || !waiting_.empty(); };
  while (true) {
    Job job = whenIdle_;
    {
      std::unique_lock lock(mutex_);
      if (whenIdle_) {
        changed_.wait_for(lock, std::chrono::seconds(1), called);
      } else {
        changed_.wait(lock, called);
      }
      if (!waiting_.empty()) {
        job = std::move(waiting_.front().second);
        waiting_.pop_front();
      } else if (finishing_) {
        return;
      }
    }
    job();
  }
}

}  // namespace quantscope
