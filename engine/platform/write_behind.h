#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <thread>

#include "engine/platform/file.h"
#include "kernels/range.h"

namespace quantscope {

/// Sends what was written to a file on its way to the disk, which shortens the final sync. That
/// blocks while the disk is busy, so it has a thread of its own and the writer goes on meanwhile.
/// If the file is dropped, its space is freed elsewhere.
class WriteBehind {
 public:
  explicit WriteBehind(const Descriptor& file);

  /// Waits while too much is waiting, so that progress stays close to that of the disk.
  void send(Range bytes);

 private:
  void work(const std::stop_token& stop);

  Descriptor holder_;  ///< See freeElsewhere.
  Descriptor file_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Range> waiting_;
  std::int64_t waitingBytes_ = 0;
  std::jthread thread_;  ///< Last, as it uses the rest from its start.
};

}  // namespace quantscope
