#include "engine/session/refined_analysis.h"

#include "engine/analysis/alignment.h"

namespace quantscope {

AnalysisResult analyzeWith(const RefinedPointer& refined, const AnalyzeRequest& request,
                           Quantizer& quantizer, Task& task, const Quantizer::ResultSink& partial) {
  if (!refined) return request(quantizer, task, partial);
  const ModelPointer model = alignedFor(request.model, request.recipe);
  const auto chosen = [&](std::span<const ResultPointer> results) {
    std::vector<ResultPointer> plain;
    plain.reserve(results.size());
    for (const ResultPointer& one : results) plain.push_back(one->plain ? one->plain : one);
    return refined->inPlaceOf(*model, plain);
  };
  const auto sink = [&](std::span<const ResultPointer> some) {
    if (partial) partial(chosen(some));
  };
  const Quantizer::ResultSink estimates = [&](std::span<const ResultPointer> all) {
    request.estimates(chosen(all));
  };
  AnalysisResult analysis{model, request.recipe};
  analysis.results =
      chosen(quantizer.analyze(model, request.recipe, task, sink, request.focus, request.accuracy,
                               request.estimates ? estimates : nullptr));
  analysis.totals = totalsOf(*model, analysis.results);
  analysis.device = quantizer.device();
  return analysis;
}

}  // namespace quantscope
