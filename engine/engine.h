#pragma once

// The engine's interface for other programs. These headers, and those that they include, are the
// ones that are installed.

#include "engine/analysis/quantizer.h"
#include "engine/compare/compare.h"
#include "engine/errors.h"
#include "engine/export/export.h"
#include "engine/model/model.h"
#include "engine/planner/planner.h"
#include "engine/recipe/recipe.h"
#include "engine/saved/recipe_json.h"
#include "engine/session/open_model.h"
#include "engine/targets/gguf/presets.h"
#include "engine/targets/prepare.h"
