#include "engine/session/recall_request.h"

#include "engine/refine/refinement.h"
#include "engine/refine/scale_tuning.h"

namespace quantscope {

RefinedPointer RecallRequest::operator()(Quantizer& quantizer, Task& task) const {
  if (model->preparation.calibration.empty()) return nullptr;
  auto refined = std::make_shared<RefinedResults>();
  Task uncounted = task.part(0);
  const AnalysisResult plain = analyzeWith(refined, {model, recipe}, quantizer, uncounted);
  const Refinement stored = storedRefinement(plain.model, plain.results, effort, quantizer, task);
  if (stored.refinedTensors() == 0) return nullptr;
  refined->prefer(*plain.model, effort == Effort::High
                                    ? withStoredScales(plain.model, stored, quantizer, uncounted)
                                    : stored.results);
  return refined;
}

}  // namespace quantscope
