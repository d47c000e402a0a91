#pragma once

#include <memory>
#include <optional>

#include "app/cli/options.h"
#include "engine/session/refine_request.h"

namespace quantscope::cli {

/// Whether the options ask for error feedback, if only by a calibration.
bool asksForFeedback(const Options& options, const PreparedModel& model);

/// Refines the recipe where the options ask for that, and says what came of it. Unless they insist,
/// a model that cannot be refined gets a note. `scored` is for a command that shows the score.
std::optional<RefineResult> refineIfAsked(const Options& options, const Prepared& prepared,
                                          Quantizer& quantizer,
                                          const std::optional<ScoredInput>& scored = {},
                                          std::shared_ptr<Runner> runner = nullptr);

/// For planning the export that the options ask for. They are empty if that will be rounded
/// plainly, with a note or an error as above. `whyNotRun` is empty if the model may be run.
FeedbackShares sharesIfAsked(const Options& options, const ModelPointer& model,
                             const std::string& whyNotRun, Quantizer& quantizer,
                             const std::shared_ptr<Runner>& runner);

}  // namespace quantscope::cli
