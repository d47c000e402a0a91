#include "engine/session/plan_request.h"

#include <algorithm>

#include "engine/runner/installation.h"
#include "engine/runner/runnable.h"
#include "engine/session/calibrate_request.h"
#include "engine/session/evaluate_request.h"

namespace quantscope {

std::string whyPlansAreNotRun(const PreparedModel& model, const ScoredInput& input) {
  if (const std::string reason = whyNotRunnable(model); !reason.empty())
    return "the model " + reason;
  if (input.path.empty() && !hasTokenizer(model)) {
    return "the model has no tokenizer, so it needs a folder of pictures or of sound to run on";
  }
  if (findInstallation().isUsable()) return {};
  return "the runner is not installed; `quantscope-cli runner install` installs it";
}

std::filesystem::path calibrationBeside(std::filesystem::path recipe, const PreparedModel& model) {
  if (recipe.extension() == ".json") recipe.replace_extension();
  std::error_code ignored;
  for (int number = 1;; ++number) {
    std::filesystem::path path = recipe;
    path += number == 1 ? ".calibration" : '.' + std::to_string(number) + ".calibration";
    if (!exists(symlink_status(path, ignored)) || isCalibrationOf(model, path)) return path;
  }
}

void checkScoredInput(const ScoredInput& input) {
  Runner idle;
  const Evaluator reading(idle, input);
}

MeasuredPlan MeasuredPlanRequest::operator()(Quantizer& quantizer, Task& task) const {
  const ModelPointer& model = planner->model();
  if (const std::string reason = budgetRefusal(*model, budget); !reason.empty()) {
    throw BudgetError(reason + "; give the budget in bits");
  }
  const Judge judge = [&](const Recipe& recipe, Task& running) {
    return EvaluateRequest{runner, model, recipe, input}(quantizer, running).evaluation;
  };
  return holdContest(*planner, budget, judge, quantizer, task);
}

}  // namespace quantscope
