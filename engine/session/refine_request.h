#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/quality/evaluation.h"
#include "engine/refine/tensor_refiner.h"
#include "engine/session/requests.h"

namespace quantscope {

/// Why no RefineRequest can be made for the model, or nothing. It starts no process.
std::string whyNotRefinable(const PreparedModel& model);

struct RefineResult {
  AnalysisResult analysis;   ///< Go on with its model, for which the quantizer has the results.
  std::int64_t tensors = 0;  ///< That are refined. None if that made the model worse.

  /// On text that the calibration has not seen. Nothing for a model that has no such input.
  std::optional<Evaluation> rounded;
  std::optional<Evaluation> refined;
  std::vector<std::string> notices;

  /// Of what `analysis` has.
  const std::optional<Evaluation>& evaluation() const { return tensors > 0 ? refined : rounded; }
};

/// Chooses the recipe's codes by error feedback, and measures that beside plain rounding. Unless it
/// is worse, the quantizer's analyses and exports have those codes from then on. It goes on
/// Queue::Network. What a cancelled request has finished is kept on disk for the next.
struct RefineRequest {
  std::shared_ptr<Runner> runner;
  ModelPointer model;  ///< With a calibration.
  Recipe recipe;
  Effort effort = Effort::Normal;
  ScoredInput input;
  bool prefers = true;  ///< Off to leave the quantizer as it is. See refined_analysis.h.

  /// `partial` sees each refined tensor as it is done, and so before the measurement.
  RefineResult operator()(Quantizer& quantizer, Task& task,
                          const Quantizer::ResultSink& partial = {}) const;
};

}  // namespace quantscope
