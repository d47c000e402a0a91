#pragma once

#include <nlohmann/json_fwd.hpp>

#include "engine/quality/evaluation.h"

namespace quantscope {

/// The object `quality` of `evaluate --json` and `plan --json`.
nlohmann::ordered_json qualityJson(const Evaluation& evaluation);

/// Its figures alone.
nlohmann::ordered_json qualityJson(const Quality& quality);

}  // namespace quantscope
