#include "app/cli/progress_bar.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "engine/errors.h"
#include "engine/platform/signals.h"
#include "engine/platform/terminal.h"

namespace quantscope::cli {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";

}  // namespace

ProgressBar::ProgressBar(std::string label)
    : label_(std::move(label)),
      onTerminal_(terminalColumns() > 0),
      task_({}, [this](Progress progress) { update(progress); }) {}

ProgressBar::~ProgressBar() { clear(); }

void ProgressBar::clear() {
  if (std::exchange(drawn_, false)) std::fputs(kClearLine, stderr);
}

void ProgressBar::update(Progress progress) {
  if (stopSignal() != 0) throw Cancelled();
  if (!onTerminal_ || progress.total <= 0) return;
  const Clock::time_point now = Clock::now();
  if (drawn_ && now - updated_ < std::chrono::milliseconds(100)) return;
  updated_ = now;
  drawn_ = true;

  const double fraction =
      std::min(1.0, static_cast<double>(progress.done) / static_cast<double>(progress.total));
  std::string figures = fmt::format("{:3.0f}%", 100 * fraction);
  const double seconds = std::chrono::duration<double>(now - started_).count();
  if (const std::optional<double> left = timeLeft_.update(seconds, progress)) {
    figures += fmt::format("  {} left", formatDuration(*left));
  }

  // A line that wraps cannot be drawn over.
  constexpr int kRoomForFigures = 25;
  const int width =
      std::clamp(terminalColumns() - static_cast<int>(label_.size()) - kRoomForFigures, 0, 40);
  std::string bar;
  for (int cell = 0; cell < width; ++cell) bar += cell + 0.5 < fraction * width ? "█" : "░";
  std::fputs(fmt::format("{}{} {} {}", kClearLine, label_, bar, figures).c_str(), stderr);
}

}  // namespace quantscope::cli
