#pragma once

#include <chrono>
#include <functional>
#include <thread>

#include "engine/platform/file.h"

/// SIGINT, SIGTERM and SIGHUP become a request to stop, so that work unwinds and leaves no partial
/// file. A second Ctrl-C ends the program at once. An ignored signal stays so, as under nohup.
namespace quantscope {

/// For a program that polls `stopSignal`: a signal also interrupts a blocked system call. A closed
/// pipe and the limit on file sizes become errors of writing, which can be explained.
void catchSignals();

/// The last signal that asked to stop, or zero.
int stopSignal();

/// Ends the program by that signal, which tells a calling script to stop as well.
[[noreturn]] void endByStopSignal();

/// While this lives, work has `grace` to unwind after a signal. After that a thread of its own
/// removes the partial outputs, calls `lastWords` and ends the program. There may be only one.
class StopDeadline {
 public:
  StopDeadline(std::chrono::milliseconds grace, std::function<void()> lastWords);
  ~StopDeadline();

 private:
  Descriptor signalled_;
  Descriptor ended_;
  std::thread watcher_;
};

/// For an event loop: while this lives, a signal makes `descriptor` readable. There may be only
/// one.
class StopEvent {
 public:
  StopEvent();
  ~StopEvent();

  int descriptor() const { return event_.get(); }

  /// Whether a signal has come since the last call.
  bool take() const;

 private:
  Descriptor event_;
};

}  // namespace quantscope
