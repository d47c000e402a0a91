#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace quantscope::test {

struct Ending {
  int status = 0;  ///< The exit status, or minus the signal that ended it.
  std::string out;
  std::string err;
};

/// Runs the quantscope-cli that lies beside this program. `output` is a descriptor to use as its
/// standard output.
Ending runCli(std::vector<std::string> arguments, int output = -1);

/// Runs it with --json, and expects success.
nlohmann::json cliJson(std::vector<std::string> arguments);

}  // namespace quantscope::test
