#pragma once

#include <deque>
#include <optional>
#include <string>

#include "engine/task.h"

namespace quantscope {

/// Estimates from the recent pace, since an export measures and writes at different speeds.
class TimeLeft {
 public:
  /// `seconds` counts from any fixed moment. Gives nothing until there is a pace to go by.
  std::optional<double> update(double seconds, Progress progress);

 private:
  struct Sample {
    double seconds = 0;
    std::int64_t done = 0;
  };
  std::deque<Sample> recent_;
};

/// As "8 s", "3 min 20 s" or "2 h 05 min", rounded up.
std::string formatDuration(double seconds);

}  // namespace quantscope
