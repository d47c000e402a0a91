#include "app/cli/rounding.h"

#include <fmt/core.h>

#include "app/cli/console.h"
#include "engine/text.h"

namespace quantscope::cli {

std::optional<RefineResult> refineIfAsked(const Options& options, const Prepared& prepared,
                                          Quantizer& quantizer, const ScoredInput& input,
                                          std::shared_ptr<Runner> runner) {
  const bool insists = options.feedback.value_or(options.effort == Effort::High);
  const bool calibrated =
      !prepared.model->preparation.calibration.empty() && !prepared.model->fixed;
  if (!options.feedback.value_or(insists || calibrated)) return std::nullopt;
  if (const std::string reason = whyNotRefinable(*prepared.model); !reason.empty()) {
    if (insists) throw UsageError("there can be no error feedback, as " + reason);
    report("note: weights are rounded without error feedback, as " + reason);
    return std::nullopt;
  }

  if (!runner) runner = std::make_shared<Runner>(options.runner);
  RefineResult result = withProgress(
      "Refining", quantizer,
      RefineRequest{std::move(runner), prepared.model, prepared.recipe, options.effort, input});
  for (const std::string& notice : result.notices) report("note: " + notice);
  if (result.tensors > 0 && result.rounded && result.refined) {
    report(fmt::format(
        "error feedback on {}: {} {}, and {} with plain rounding",
        formatCount(result.tensors, "tensor"), titleOf(result.refined->quality.figure),
        formatQuality(result.refined->quality), formatQuality(result.rounded->quality)));
  }
  return result;
}

}  // namespace quantscope::cli
