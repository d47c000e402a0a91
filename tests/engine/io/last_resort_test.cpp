// How the program ends where it cannot unwind.

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "engine/errors.h"
#include "engine/platform/out_of_memory.h"
#include "engine/platform/signals.h"
#include "engine/platform/trial_run.h"
#include "engine/writers/output_folder.h"
#include "kernels/platform/stop_point.h"
#include "tests/support/files.h"

namespace quantscope {
namespace {

using namespace std::chrono_literals;

/// Runs `action` halfway through the export of a folder.
void whileExporting(const test::TemporaryFolder& folder, const std::function<void()>& action) {
  OutputFolder output(folder / "out", false, {});
  output.file("first");
  output.file("second");
  action();
}

TEST(LastResort, WorkThatOverlooksASignalIsEndedAndLeavesNothing) {
  const test::TemporaryFolder folder;
  const auto overlook = [] {
    catchSignals();
    const StopDeadline deadline(10ms, [] { std::fputs("last words", stderr); });
    std::raise(SIGTERM);
    std::this_thread::sleep_for(60s);
  };
  EXPECT_EXIT(whileExporting(folder, overlook), testing::KilledBySignal(SIGTERM), "last words");
  EXPECT_TRUE(is_empty(folder.path()));
}

TEST(LastResort, MemoryThatRunsOutOnAnotherThreadIsNamedAndLeavesNothing) {
  const test::TemporaryFolder folder;
  const auto exhaust = [] {
    endCleanlyWithoutMemory("program");
    std::thread([] { throw std::bad_alloc(); }).join();
  };
  EXPECT_EXIT(whileExporting(folder, exhaust), testing::ExitedWithCode(1),
              "program: there is not enough memory");
  EXPECT_TRUE(is_empty(folder.path()));
}

TEST(LastResort, ACrashIsBlamedOnMemoryOnlyAtItsCap) {
  const auto crashUnder = [](rlim_t cap) {
    const rlimit limit{cap, cap};
    setrlimit(RLIMIT_DATA, &limit);
    endCleanlyWithoutMemory("program");
    std::abort();
  };
  EXPECT_EXIT(crashUnder(rlim_t{1} << 62), testing::KilledBySignal(SIGABRT), "");
  EXPECT_EXIT(crashUnder(1 << 20), testing::ExitedWithCode(1),
              "ulimit -d caps the memory at 1 MiB");
}

TEST(LastResort, LargeFilesThatAreDroppedAreSoonHeldByNoProcess) {
  const test::TemporaryFolder folder;
  std::vector<Descriptor> witnesses;
  {
    OutputFolder output(folder / "out", false, {});
    for (const char* name : {"finished", "unfinished"}) {
      OutputFile& file = output.file(name);
      file.reserve(1 << 27);
      file.write(0, std::vector<std::byte>(1 << 20));
      witnesses.push_back(openForReading(file.pathForChild()));
    }
    EXPECT_FALSE(tryLock(witnesses.back()));
  }
  EXPECT_TRUE(is_empty(folder.path()));
  // The writer's lock lasts for as long as any process has its descriptor.
  for (const Descriptor& witness : witnesses) {
    for (int i = 0; i < 1000 && !tryLock(witness); ++i) std::this_thread::sleep_for(10ms);
    EXPECT_TRUE(tryLock(witness));
  }
}

TEST(LastResort, TheWaitForATrialCanBeStopped) {
  const StopScope stops([] { throw Cancelled(); });
  EXPECT_THROW(crashesInTrial([] { std::this_thread::sleep_for(60s); }), Cancelled);
}

}  // namespace
}  // namespace quantscope
