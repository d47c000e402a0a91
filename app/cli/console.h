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

}  // namespace quantscope::cli
