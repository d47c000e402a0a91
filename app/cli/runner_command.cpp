#include <nlohmann/json.hpp>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/option_values.h"
#include "app/cli/table.h"
#include "engine/report/json_document.h"
#include "engine/runner/installation.h"
#include "engine/runner/runner.h"

namespace quantscope::cli {
namespace {

void install() {
  using enum Installation::State;
  const auto [state, python] = findInstallation();
  if (state == Named) {
    report("note: nothing is installed, since QUANTSCOPE_PYTHON names " + python.string());
  } else if (state != Installed) {
    report("installing PyTorch and transformers, about " + formatBytes(kRunnerBytes) + ", in " +
           python.parent_path().parent_path().string());
    withProgress("Installing", installRunner);
  }
}

void printStatus(bool asJson) {
  const RunnerVersions versions = withProgress("Starting", runnerVersions);
  const std::string python = findInstallation().python;
  if (asJson) {
    return print(json_document::dump({{"python", python},
                                      {"python_version", versions.python},
                                      {"torch", versions.torch},
                                      {"transformers", versions.transformers},
                                      {"gpu", json_document::orNull(versions.gpu)}}) +
                 '\n');
  }
  Table table({{}, {}});
  table.add({"Python", versions.python + " at " + python});
  table.add({"PyTorch", versions.torch});
  table.add({"transformers", versions.transformers});
  table.add({"GPU", versions.gpu.empty() ? "none that PyTorch can use" : versions.gpu});
  table.print();
}

}  // namespace

void declareRunner(Declarer& declarer) {
  const auto installs = std::make_shared<bool>();
  declarer.begin("runner",
                 [installs](const Options& options) {
                   if (*installs) install();
                   printStatus(options.json);
                 },
                 "Install or check the Python environment that runs models", {"install", "status"});
  declarer.takeOperand("ACTION", "install or status", [installs](const std::string& action) {
    if (action != "install" && action != "status") reject("runner", action, "install or status");
    *installs = action == "install";
  });
}

}  // namespace quantscope::cli
