#include "app/cli/own_calibration.h"

#include <fmt/core.h>

#include <algorithm>

#include "app/cli/console.h"

namespace quantscope::cli {

void makeOwnCalibration(const CalibrateRequest& request, Runner& runner, Quantizer& quantizer,
                        std::string_view advice) {
  const std::filesystem::path& path = request.destination.path;
  const std::string input = request.input.path.string();
  if (std::error_code ignored; input.empty() && exists(path, ignored)) {
    report("note: using the calibration " + path.string() + ", which was made of this model");
    return;
  }
  report(fmt::format("note: calibrating the model on {}, into {}{}",
                     input.empty() ? "text that it writes itself" : input, path.string(), advice));
  const CalibrationResult result = withProgress(
      "Calibrating", [&](Task& task) { return request.runOn(runner, quantizer, task); });
  for (const std::string& notice : result.notices) report("note: " + notice);
}

Prepared withCalibration(const ModelPointer& model, const std::filesystem::path& calibration,
                         const std::optional<RecipeSource>& source) {
  PrepareRequest request{model, model->preparation};
  request.preparation.calibration = calibration;
  request.source = source;
  Prepared prepared = withProgress("Preparing", request);
  for (const std::string& notice : prepared.notices) {
    if (std::ranges::count(model->notices, notice) == 0) report("note: " + notice);
  }
  return prepared;
}

}  // namespace quantscope::cli
