#include "engine/export/time_left.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "kernels/range.h"

namespace quantscope {

std::optional<double> TimeLeft::update(double seconds, Progress progress) {
  constexpr double kShortest = 1;
  constexpr double kLongest = 20;
  constexpr double kBetweenSamples = 0.25;
  if (recent_.empty() || seconds - recent_.back().seconds >= kBetweenSamples) {
    recent_.push_back({seconds, progress.done});
  }
  while (recent_.size() > 1 && seconds - recent_[1].seconds >= kLongest) recent_.pop_front();

  const double elapsed = seconds - recent_.front().seconds;
  const auto gained = static_cast<double>(progress.done - recent_.front().done);
  if (elapsed < kShortest || gained <= 0) return std::nullopt;
  return std::max(0.0, static_cast<double>(progress.total - progress.done) * elapsed / gained);
}

std::string formatDuration(double seconds) {
  const auto whole = static_cast<std::int64_t>(std::ceil(std::clamp(seconds, 0.0, 1e9)));
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  const std::int64_t minutes = ceilDiv(whole, 60);
  return fmt::format("{} h {:02} min", minutes / 60, minutes % 60);
}

}  // namespace quantscope
