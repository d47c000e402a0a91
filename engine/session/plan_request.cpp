#include "engine/session/plan_request.h"

#include <algorithm>

#include "engine/runner/installation.h"
#include "engine/runner/runnable.h"
#include "engine/session/evaluate_request.h"

namespace quantscope {

std::string whyPlansAreNotRun(const PreparedModel& model, const ScoredInput& input) {
  if (const std::string reason = whyNotRunnable(model); !reason.empty())
    return "the model " + reason;
  if (input.path.empty() && !hasTokenizer(model)) {
    return "the model has no tokenizer, so it needs a folder of pictures or of sound to run on";
  }
  using enum Installation::State;
  const Installation::State state = findInstallation().state;
  if (state == Installed || state == Named) return {};
  return "the runner is not installed; `quantscope-cli runner install` installs it";
}

std::filesystem::path calibrationBeside(std::filesystem::path recipe) {
  if (recipe.extension() == ".json") recipe.replace_extension();
  return recipe += ".calibration";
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
