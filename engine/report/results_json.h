#pragma once

#include <nlohmann/json_fwd.hpp>

#include "engine/report/outcome.h"

namespace quantscope {

/// What `analyze --json` prints.
void writeResultsJson(const Outcome& outcome, bool histograms, const TextSink& sink);

/// The same with the members of the object `extra`, which follow "model".
void writeResultsJson(const Outcome& outcome, bool histograms, const nlohmann::ordered_json& extra,
                      const TextSink& sink);

}  // namespace quantscope
