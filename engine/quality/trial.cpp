#include "engine/quality/trial.h"

#include <nlohmann/json.hpp>

#include "engine/runner/embedded.h"
#include "engine/runner/installation.h"
#include "engine/runner/runnable.h"
#include "engine/text.h"
#include "kernels/platform/device_error.h"

namespace quantscope {

Trial tryFolder(const std::filesystem::path& folder, const std::filesystem::path& shownAs,
                const ModelPointer& model, std::span<const ResultPointer> results,
                const RunnerOptions& options, Quantizer& quantizer, Task& task) {
  if (const Installation found = findInstallation(); !found.isUsable()) {
    const bool isMissing = found.state == Installation::State::Missing;
    return {isMissing ? "the runner is not installed" : "the runner is outdated"};
  }
  if (const std::string reason = whyNotRunnable(*model); !reason.empty()) {
    return {"the model " + reason};
  }
  if (!hasTokenizer(*model) && !hasPreprocessor(*model))
    return {"the model has no tokenizer or preprocessor"};

  Trial trial;
  std::string fault;
  try {
    Runner runner(options);
    trial.figure = runner.open(model, quantizer, task).figure;
    runner.ask({{"request", "trial"},
                {"folder", folder.string()},
                {"text", embedded::evaluationText()},
                {"memory", runnerHostMemory()}},
               {model, results}, quantizer, task, [&](const nlohmann::json& reply) {
                 fault = printable(reply.value("fault", ""));
                 trial.whyNot = printable(reply.value("why_not", ""));
                 trial.loader = reply.value("loader", "");
                 trial.divergence = reply.value("divergence", 0.0);
                 trial.limit = reply.value("limit", 0.0);
               });
  } catch (const FileError& error) {
    return {error.what()};  // Where the model itself cannot be run, its export is not to blame.
  } catch (const DeviceError& error) {
    return {error.what()};
  }
  if (!fault.empty()) {
    throw FileError(shownAs, "was not written, since it failed its trial: " + fault +
                                 "; --no-trial writes it all the same");
  }
  return trial;
}

}  // namespace quantscope
