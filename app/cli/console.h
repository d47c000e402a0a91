#pragma once

#include <exception>
#include <string_view>

namespace quantscope::cli {

/// Whoever read standard output, such as `head`, has seen enough.
class OutputClosed : public std::exception {};

/// Buffers text for standard output. Both throw OutputClosed, FileError or Cancelled.
void print(std::string_view text);
void flushOutput();

/// Writes a line to standard error, after the program's name and without control characters.
void report(std::string_view message);

/// Turns Ctrl-C and its kin into a request to stop, so that work unwinds and leaves no partial
/// file. A second Ctrl-C ends the program at once.
void catchSignals();

/// The signal that asked to stop, or zero.
int stopSignal();

}  // namespace quantscope::cli
