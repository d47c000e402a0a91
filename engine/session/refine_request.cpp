#include "engine/session/refine_request.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/analysis/alignment.h"
#include "engine/refine/refinement.h"
#include "engine/refine/scale_tuning.h"
#include "engine/runner/installation.h"
#include "engine/runner/runnable.h"

namespace quantscope {

std::string whyNotRefinable(const PreparedModel& model) {
  if (model.fixed) return "the model is quantized already";
  if (model.preparation.calibration.empty()) return "the model has no calibration";
  if (const std::string reason = whyNotRunnable(model); !reason.empty()) {
    return "the model " + reason;
  }
  return findInstallation().isUsable() ? "" : "the runner is not installed";
}

RefineResult RefineRequest::operator()(Quantizer& quantizer, Task& task,
                                       const Quantizer::ResultSink& partial) const {
  constexpr std::int64_t kAnalysisShare = 40;
  constexpr std::int64_t kScoringShare = 80;
  constexpr std::int64_t kRefiningShare = 800;
  constexpr std::int64_t kTuningShare = 3000;
  const bool tunes = effort == Effort::High;
  task.expect(kAnalysisShare + 2 * kScoringShare + kRefiningShare +
              (tunes ? kTuningShare + kScoringShare : 0));
  const Evaluator evaluate(*runner, input);
  const ModelPointer aligned = alignedFor(model, recipe);

  Task analyzing = task.part(kAnalysisShare);
  RefineResult result{AnalyzeRequest{aligned, recipe}(quantizer, analyzing)};
  AnalysisResult& analysis = result.analysis;
  for (ResultPointer& one : analysis.results) one = one->plain ? one->plain : one;
  analysis.totals = totalsOf(*aligned, analysis.results);
  const auto takesPart = [&](const ResultPointer& one) { return isRefinable(*aligned, *one); };
  if (std::ranges::none_of(analysis.results, takesPart)) return result;

  const auto score = [&](std::span<const ResultPointer> results) -> std::optional<Evaluation> {
    Task scoring = task.part(kScoringShare);
    if (input.path.empty() && runner->open(aligned, quantizer, scoring).reads != "text") return {};
    return evaluate(aligned, results, quantizer, scoring);
  };
  result.rounded = score(analysis.results);
  Task refining = task.part(kRefiningShare);
  Refinement refinement =
      refine(*runner, aligned, analysis.results, effort, quantizer, refining, partial);
  result.notices = refinement.notices(*aligned);
  result.refined = score(refinement.results);
  if (tunes && result.refined) {
    Task tuning = task.part(kTuningShare);
    if (auto tuned = tuneScales(*runner, aligned, refinement, quantizer, tuning)) {
      std::optional<Evaluation> evaluation = score(*tuned);
      const bool isBetter =
          evaluation && evaluation->quality.divergence < result.refined->quality.divergence;
      noteTuning(refinement, isBetter);
      if (isBetter) {
        refinement.results = std::move(*tuned);
        result.refined = std::move(evaluation);
      } else {
        result.notices.push_back("tuning the scales won nothing on " + input.name().string() +
                                 ", so they stay as they were");
      }
    }
  }

  if (!result.rounded || !result.refined) {
    result.notices.emplace_back(
        "error feedback was not measured, as that needs a folder of inputs");
  } else if (result.refined->quality.divergence > result.rounded->quality.divergence) {
    result.notices = {fmt::format(
        "error feedback gave {} on {}, and plain rounding {}, so all is rounded plainly",
        formatQuality(result.refined->quality), input.name().string(),
        formatQuality(result.rounded->quality))};
    if (prefers) quantizer.prefer(aligned, analysis.results);
    return result;
  }
  if (prefers) quantizer.prefer(aligned, refinement.results);
  result.tensors = refinement.refinedTensors();
  analysis.results = std::move(refinement.results);
  analysis.totals = totalsOf(*aligned, analysis.results);
  return result;
}

}  // namespace quantscope
