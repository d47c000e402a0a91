#include "app/cli/own_calibration.h"

#include <fmt/core.h>

#include <algorithm>

#include "app/cli/console.h"

namespace quantscope::cli {

ModelPointer withOwnCalibration(const CalibrateRequest& request, Runner& runner,
                                Quantizer& quantizer) {
  const std::filesystem::path& path = request.destination.path;
  const std::string input = request.input.path.string();
  if (std::error_code ignored; input.empty() && exists(path, ignored)) {
    report("note: using the calibration " + path.string() + ", which was made of this model");
  } else {
    report(fmt::format("note: calibrating the model on {}, into {}",
                       input.empty() ? "text that it writes itself" : input, path.string()));
    const CalibrationResult result = withProgress(
        "Calibrating", [&](Task& task) { return request.runOn(runner, quantizer, task); });
    for (const std::string& notice : result.notices) report("note: " + notice);
  }

  const ModelPointer& model = request.inputs.model;
  PrepareRequest preparing{model, model->preparation};
  preparing.preparation.calibration = path;
  const Prepared prepared = withProgress("Preparing", preparing);
  for (const std::string& notice : prepared.notices) {
    if (std::ranges::count(model->notices, notice) == 0) report("note: " + notice);
  }
  return prepared.model;
}

}  // namespace quantscope::cli
