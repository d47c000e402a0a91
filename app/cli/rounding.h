#pragma once

#include <memory>
#include <optional>

#include "app/cli/options.h"
#include "engine/session/refine_request.h"

namespace quantscope::cli {

/// Refines the recipe where the options ask for that, and says what came of it.
std::optional<RefineResult> refineIfAsked(const Options& options, const Prepared& prepared,
                                          Quantizer& quantizer, const ScoredInput& input = {},
                                          std::shared_ptr<Runner> runner = nullptr);

}  // namespace quantscope::cli
