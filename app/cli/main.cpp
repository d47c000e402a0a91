#include <sys/stat.h>
#include <tbb/global_control.h>

#include <csignal>
#include <filesystem>
#include <new>
#include <string>
#include <utility>

#include "app/cli/command_line.h"
#include "app/cli/console.h"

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
    return inode() == before_ ? "stopped"
                              : "stopped after " + path_.string() + " was written whole";
  }

 private:
  ino_t inode() const {
    struct stat status{};
    return ::stat(path_.c_str(), &status) == 0 ? status.st_ino : 0;
  }

  std::filesystem::path path_;
  ino_t before_;
};

void run(int argc, const char* const* argv, OutputWatch& output) {
  if (std::optional<Options> options = parseCommandLine(argc, argv)) {
    options->preparation = preparationWith(options->recipe, options->preparation);
    std::optional<tbb::global_control> threadLimit;
    if (options->device.threads > 0) {
      threadLimit.emplace(tbb::global_control::max_allowed_parallelism, options->device.threads);
    }
    output = OutputWatch(options->output.path);
    options->command(*options);
  }
  flushOutput();
}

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
    // Ending by the signal tells a calling script to stop as well.
    report(output.stopMessage());
    std::signal(stopSignal(), SIG_DFL);
    std::raise(stopSignal());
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
  } catch (const std::bad_alloc&) {
    report("there is not enough memory");
  } catch (const std::exception& error) {
    report(error.what());
  }
  return kFailed;
}
