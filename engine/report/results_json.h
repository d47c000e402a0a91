#pragma once

#include <nlohmann/json_fwd.hpp>

#include "engine/report/outcome.h"

namespace quantscope {

/// What `analyze --json` prints, with the members of the object `extra` after "model".
void writeResultsJson(const Outcome& outcome, bool histograms, const nlohmann::ordered_json& extra,
                      const TextSink& sink);

/// The same for a file that is passed on, and so without absolute paths.
void writeSharedJson(const Outcome& outcome, const TextSink& sink);

}  // namespace quantscope
