#include "engine/platform/write_behind.h"

#include <fcntl.h>

#include "engine/platform/partial_output.h"

namespace quantscope {

WriteBehind::WriteBehind(const Descriptor& file)
    : holder_(freeElsewhere(file)),
      file_(::fcntl(file.get(), F_DUPFD_CLOEXEC, 0)),
      thread_([this](const std::stop_token& stop) { work(stop); }) {}

void WriteBehind::send(Range bytes) {
  constexpr std::int64_t kMostWaiting = std::int64_t{1} << 28;
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return waitingBytes_ < kMostWaiting; });
  waiting_.push_back(bytes);
  waitingBytes_ += bytes.size();
  changed_.notify_all();
}

void WriteBehind::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return !waiting_.empty(); }) &&
         !stop.stop_requested()) {
    const Range bytes = waiting_.front();
    lock.unlock();
    // A failure shows in the final sync.
    ::sync_file_range(file_.get(), bytes.begin, bytes.size(), SYNC_FILE_RANGE_WRITE);
    lock.lock();
    waiting_.pop_front();
    waitingBytes_ -= bytes.size();
    changed_.notify_all();
  }
}

}  // namespace quantscope
