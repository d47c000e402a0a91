#include "app/cli/console.h"

#include <cstdio>
#include <string>
#include <utility>

#include "engine/platform/terminal.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

constexpr std::size_t kBufferBytes = 1 << 16;

std::string pending;

}  // namespace

void print(std::string_view text) {
  pending += text;
  if (pending.size() >= kBufferBytes) flushOutput();
}

void flushOutput() {
  if (!writeStandardOutput(std::exchange(pending, {}))) throw OutputClosed();
}

void report(std::string_view message) {
  std::fputs(("quantscope-cli: " + printable(message) + "\n").c_str(), stderr);
}

}  // namespace quantscope::cli
