#pragma once

#include <string_view>

namespace quantscope {

/// Writes to standard output. False if its reader has gone. Throws FileError, or Cancelled once a
/// signal has asked to stop.
bool writeStandardOutput(std::string_view text);

/// The width of the terminal on standard error, or zero if none there can draw over a line.
int terminalColumns();

}  // namespace quantscope
