#include <tbb/global_control.h>

#include <csignal>
#include <new>

#include "app/cli/command_line.h"
#include "app/cli/console.h"

namespace {

using namespace quantscope;
using namespace quantscope::cli;

enum ExitStatus { kDone = 0, kFailed = 1, kBadUsage = 2 };

void run(int argc, const char* const* argv) {
  if (const std::optional<Options> options = parseCommandLine(argc, argv)) {
    std::optional<tbb::global_control> threadLimit;
    if (options->device.threads > 0) {
      threadLimit.emplace(tbb::global_control::max_allowed_parallelism, options->device.threads);
    }
    options->command(*options);
  }
  flushOutput();
}

}  // namespace

int main(int argc, char** argv) {
  catchSignals();
  try {
    run(argc, argv);
    return kDone;
  } catch (const OutputClosed&) {
    return kDone;
  } catch (const Cancelled&) {
    // Ending by the signal tells a calling script to stop as well.
    report("stopped");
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
