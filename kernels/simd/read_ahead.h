#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/floats.h"

namespace quantscope::simd {

/// Brings the next run's weights into the cache while one is worked on. The processor's own
/// prefetcher rests between two runs, and each would start with a wait for memory.
class ReadAhead {
 public:
  /// The next run is as long as the one from `first` on, and follows it.
  void aim(const Weights& all, std::int64_t first, std::int64_t size) {
    const std::int64_t begin = std::min(first + size, all.count);
    const Weights next = all.slice(begin, std::min(size, all.count - begin));
    bytes_ = static_cast<const char*>(next.data);
    at_ = 0;
    end_ = next.count * bytesOf(next.type);
  }

  /// Asks for a third of a run of f32. More at once would stall the processor as well.
  void step() {
    constexpr std::int64_t kLine = 64;
    constexpr std::int64_t kMostBytes = 48 * kLine;
    const std::int64_t stop = std::min(at_ + kMostBytes, end_);
    for (; at_ < stop; at_ += kLine) __builtin_prefetch(bytes_ + at_, 0, 2);
  }

 private:
  const char* bytes_ = nullptr;
  std::int64_t at_ = 0;
  std::int64_t end_ = 0;
};

}  // namespace quantscope::simd
