#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <stop_token>
#include <utility>

#include "engine/errors.h"

namespace quantscope {

/// How far long work has come, in bytes of the source.
struct Progress {
  std::int64_t done = 0;
  std::int64_t total = 0;
};

/// Reports progress and notices cancellation in one call, so that no loop does only one of them.
class Task {
 public:
  Task() = default;
  Task(std::stop_token stop, std::function<void(Progress)> report)
      : stop_(std::move(stop)), report_(std::move(report)) {}

  /// Adds to the work that lies ahead.
  void expect(std::int64_t bytes) { progress_.total += bytes; }

  /// Throws Cancelled once a stop is requested.
  void advance(std::int64_t bytes) {
    progress_.done += bytes;
    if (report_) report_(progress_);
    if (stop_.stop_requested()) throw Cancelled();
  }

  /// A task whose whole work counts as `bytes` of this one, which expects them already.
  Task part(std::int64_t bytes) {
    return {{}, [this, bytes, counted = std::int64_t{0}](Progress own) mutable {
              const double share =
                  own.total > 0 ? static_cast<double>(own.done) / static_cast<double>(own.total)
                                : 1;
              const auto reached = std::clamp(
                  static_cast<std::int64_t>(share * static_cast<double>(bytes)), counted, bytes);
              advance(reached - std::exchange(counted, reached));
            }};
  }

 private:
  std::stop_token stop_;
  std::function<void(Progress)> report_;
  Progress progress_;
};

}  // namespace quantscope
