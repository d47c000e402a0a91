#include <tbb/global_control.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <string>
#include <utility>

#include "app/cli/command_line.h"
#include "app/cli/console.h"
#include "engine/platform/file.h"
#include "engine/platform/out_of_memory.h"
#include "engine/platform/signals.h"
#include "engine/platform/terminal.h"
#include "engine/publish/published_folder.h"
#include "kernels/platform/stop_point.h"

namespace {

using namespace quantscope;
using namespace quantscope::cli;

enum ExitStatus { kDone = 0, kFailed = 1, kBadUsage = 2 };

/// Tells whether a command has put its output in place, as a signal may come too late to stop that.
class OutputWatch {
 public:
  explicit OutputWatch(std::filesystem::path path = {})
      : path_(std::move(path)), before_(inode()) {}

  std::string stopMessage() const {
    if (statusOf(path_ / kPublishRecordName)) return "stopped; the same command goes on from here";
    return inode() == before_ ? "stopped"
                              : "stopped after " + path_.string() + " was written whole";
  }

 private:
  std::uint64_t inode() const { return statusOf(path_).value_or(FileStatus()).inode; }

  std::filesystem::path path_;
  std::uint64_t before_;
};

void run(int argc, const char* const* argv, OutputWatch& output) {
  if (std::optional<Options> options = parseCommandLine(argc, argv)) {
    loadRecipeInto(*options, options->recipe);
    std::optional<tbb::global_control> threadLimit;
    if (options->device.threads > 0) {
      threadLimit.emplace(tbb::global_control::max_allowed_parallelism, options->device.threads);
    }
    output = OutputWatch(options->output.path);
    const StopScope stops([] {
      if (stopSignal() != 0) throw Cancelled();
    });
    const StopDeadline deadline(std::chrono::milliseconds(300), [&] {
      if (terminalColumns() > 0) std::fputc('\n', stderr);  // Past the progress bar.
      report(output.stopMessage());
    });
    options->command(*options);
  }
  flushOutput();
}

/// Before any static object is made, since that takes memory too.
[[gnu::constructor(101)]] void guardMemory() { endCleanlyWithoutMemory("quantscope-cli"); }

}  // namespace

int main(int argc, char** argv) {
  catchSignals();
  OutputWatch output;
  try {
    run(argc, argv, output);
    return kDone;
  } catch (const OutputClosed&) {
    return kDone;
  } catch (const Cancelled&) {
    report(output.stopMessage());
    endByStopSignal();
  } catch (const UsageError& error) {
    report(error.what());
    report("see quantscope-cli --help");
    return kBadUsage;
  } catch (const SchemeError& error) {
    report(error.what());
    return kBadUsage;
  } catch (const DeviceError& error) {
    report(std::string("cannot use the GPU: ") + error.what());
    report("--backend cpu works without it");
  } catch (const std::exception& error) {
    report(isOutOfMemory(error) ? "there is not enough memory" + memoryCapNote() : error.what());
  }
  return kFailed;
}
