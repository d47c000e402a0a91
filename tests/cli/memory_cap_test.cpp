#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <cstdlib>

#include "tests/cli/program.h"
#include "tests/support/files.h"

namespace quantscope::test {
namespace {

/// Two threads, since each takes its share of the cap.
Ending runUnderCap(int kibibytes, const std::string& arguments) {
  const TemporaryFolder folder;
  const auto program =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("quantscope-cli");
  const std::string command =
      fmt::format("ulimit -d {}; exec '{}' {} --backend cpu --threads 2 >/dev/null 2>'{}'",
                  kibibytes, program.string(), arguments, (folder / "err").string());
  // NOLINTNEXTLINE(bugprone-command-processor): the shell sets the cap.
  const int status = std::system(command.c_str());
  return {
      WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), {}, readFile(folder / "err")};
}

TEST(MemoryCap, AnExportSaysSoOrSucceedsAtEverySize) {
  constexpr int kPlenty = 1 << 20;
  if (runUnderCap(kPlenty, "--help").status != 0) GTEST_SKIP() << "a sanitizer runs under no cap";
  const TemporaryFolder folder;
  const std::string arguments =
      fmt::format("export '{}' --all --scheme int4:search -o '{}'",
                  dataPath("containers/version1.h5").string(), (folder / "out.h5").string());
  int refusals = 0;
  for (int cap = 6 << 10; cap < kPlenty; cap += cap / 10, ++refusals) {
    const Ending ending = runUnderCap(cap, arguments);
    if (ending.status == 0) break;
    ASSERT_EQ(ending.status, 1) << cap << " KiB: " << ending.err;
    EXPECT_THAT(ending.err, testing::HasSubstr("there is not enough memory; ulimit -d caps"));
    EXPECT_TRUE(is_empty(folder.path())) << cap;
  }
  EXPECT_GT(refusals, 5);
  EXPECT_TRUE(exists(folder / "out.h5"));
}

}  // namespace
}  // namespace quantscope::test
