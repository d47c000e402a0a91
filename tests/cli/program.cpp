#include "tests/cli/program.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/files.h"
#include "tests/support/variable.h"

namespace quantscope::test {

Ending runCli(std::vector<std::string> arguments, int output) {
  // Each export would wait for a runner that it found. tests/interop has the tests with one.
  static const Variable python("QUANTSCOPE_PYTHON", std::nullopt);
  static const Variable data("XDG_DATA_HOME", "/dev/null");
  std::string program =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("quantscope-cli");
  std::vector<char*> argv{program.data()};
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  const TemporaryFolder folder;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 1, (folder / "out").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, 2, (folder / "err").c_str(), O_WRONLY | O_CREAT, 0600);
  if (output >= 0) posix_spawn_file_actions_adddup2(&actions, output, 1);
  pid_t child = 0;
  const int error = posix_spawn(&child, program.c_str(), &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), program);

  int status = 0;
  waitpid(child, &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), readFile(folder / "out"),
          readFile(folder / "err")};
}

nlohmann::json cliJson(std::vector<std::string> arguments) {
  arguments.emplace_back("--json");
  const Ending ending = runCli(std::move(arguments));
  EXPECT_EQ(ending.status, 0) << ending.err;
  return nlohmann::json::parse(ending.out);
}

}  // namespace quantscope::test
