#include "engine/session/plan_request.h"

#include <algorithm>

#include "engine/runner/installation.h"
#include "engine/runner/runnable.h"
#include "engine/session/calibrate_request.h"
#include "engine/session/evaluate_request.h"
#include "engine/session/refine_request.h"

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
  if (planner->expectsFeedback()) {  // A lack of input would show only after refining.
    Task reading = task.part(0);
    Evaluator(*runner, input).check(model, quantizer, reading);
  }
  std::vector<AnalysisResult> refined;
  const Judge judge = [&](const Recipe& recipe, Task& running) {
    if (planner->expectsFeedback()) {
      const RefineRequest request{.runner = runner,
                                  .model = model,
                                  .recipe = recipe,
                                  .effort = effort,
                                  .input = input,
                                  .prefers = false};
      const RefineResult result = request(quantizer, running);
      if (const std::optional<Evaluation>& evaluation = result.evaluation()) {
        refined.push_back(result.analysis);
        return *evaluation;
      }
    }
    return EvaluateRequest{runner, model, recipe, input}(quantizer, running).evaluation;
  };
  MeasuredPlan measured = holdContest(*planner, budget, judge, quantizer, task);
  auto& [plan, exported] = measured.checked;
  if (const auto won = std::ranges::find(refined, plan.recipe, &AnalysisResult::recipe);
      won != refined.end()) {
    exported.results = won->results;
    exported.totals = won->totals;
  }
  return measured;
}

}  // namespace quantscope
