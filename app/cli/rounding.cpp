#include "app/cli/rounding.h"

#include <fmt/core.h>

#include "app/cli/console.h"
#include "app/cli/scoring.h"
#include "engine/session/gain_request.h"
#include "engine/session/plan_request.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

bool insistsOnFeedback(const Options& options) {
  return options.feedback.value_or(options.effort == Effort::High);
}

void reportRefinement(const RefineResult& result, bool showsScore) {
  for (const std::string& notice : result.notices) report("note: " + notice);
  if (!result.rounded || !result.refined) return;
  if (!showsScore) {
    for (const std::string& notice : result.refined->notices) report("note: " + notice);
  }
  if (result.tensors == 0) return;
  report(fmt::format("error feedback on {}: {} {}, and {} with plain rounding",
                     formatCount(result.tensors, "tensor"), titleOf(result.refined->quality.figure),
                     formatQuality(result.refined->quality),
                     formatQuality(result.rounded->quality)));
}

}  // namespace

bool asksForFeedback(const Options& options, const PreparedModel& model) {
  const bool calibrated = !model.preparation.calibration.empty() && !model.fixed;
  return options.feedback.value_or(insistsOnFeedback(options) || calibrated);
}

std::optional<RefineResult> refineIfAsked(const Options& options, const Prepared& prepared,
                                          Quantizer& quantizer,
                                          const std::optional<ScoredInput>& scored,
                                          std::shared_ptr<Runner> runner) {
  const PreparedModel& model = *prepared.model;
  ScoredInput check{.mayOverlap = options.scored.empty()};
  if (options.effort == Effort::Normal) check.tokens /= 2;  // Feedback's gain is large.
  check.context = options.checkedContext;
  check.tokens =
      options.checkedTokens > 0 ? options.checkedTokens : std::max(check.tokens, check.context);
  const ScoredInput input = scored ? *scored : settled(check, options);
  if (asksForFeedback(options, model)) {
    checkScoredInput(input);
    std::string reason = whyNotRefinable(model);
    if (reason.empty()) {
      try {
        if (!runner) runner = std::make_shared<Runner>(options.runner);
        RefineResult result = withProgress(
            "Refining", quantizer,
            RefineRequest{runner, prepared.model, prepared.recipe, options.effort, input});
        reportRefinement(result, scored.has_value());
        return result;
      } catch (const FileError& error) {
        const bool blamesGivenInput =
            dynamic_cast<const InputRefused*>(&error) != nullptr && !input.mayOverlap;
        if (insistsOnFeedback(options) || blamesGivenInput) throw;
        reason = std::string("that failed: ") + error.what();
      }
    }
    if (insistsOnFeedback(options))
      throw UsageError("there can be no error feedback, as " + reason);
    report("note: weights are rounded without error feedback, as " + reason);
  } else if (!scored && !input.path.empty()) {
    report("note: " + input.path.string() + " is not used, as there is no error feedback to check");
  }
  const std::string idle = idleCalibrationNotice(model, prepared.recipe);
  if (!idle.empty() && !model.preparation.calibration.empty()) report("note: " + idle);
  return std::nullopt;
}

FeedbackShares sharesIfAsked(const Options& options, const ModelPointer& model,
                             const std::string& whyNotRun, Quantizer& quantizer,
                             const std::shared_ptr<Runner>& runner) {
  if (!asksForFeedback(options, *model)) return {};
  std::string reason = whyNotRun.empty() ? whyNotRefinable(*model) : whyNotRun;
  if (reason.empty()) {
    try {
      return withProgress("Estimating", quantizer, ExpectedSharesRequest{runner, model});
    } catch (const FileError& error) {
      if (insistsOnFeedback(options)) throw;
      reason = std::string("that failed: ") + error.what();
    }
  }
  if (insistsOnFeedback(options)) throw UsageError("there can be no error feedback, as " + reason);
  report("note: the plan is for weights without error feedback, as " + reason);
  return {};
}

}  // namespace quantscope::cli
