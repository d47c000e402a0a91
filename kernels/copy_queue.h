#pragma once

#include <cstdint>

namespace quantscope {

/// Sends staging memory to a back end, beside its other calls and beside other queues. Each thread
/// that sends has its own. Members throw DeviceError.
class CopyQueue {
 public:
  /// Waits for the copies that were started.
  virtual ~CopyQueue() = default;

  /// Both places are in use until `wait` returns.
  virtual void start(void* to, const void* from, std::int64_t bytes) = 0;
  virtual void wait() = 0;
};

}  // namespace quantscope
