#pragma once

// The engine's interface for other programs. These headers, and those that they include, are the
// ones that are installed.

#include "engine/analysis/quantizer.h"
#include "engine/analysis/recipe.h"
#include "engine/compare/compare.h"
#include "engine/errors.h"
#include "engine/export/export.h"
#include "engine/model/model.h"
#include "engine/planner/planner.h"
#include "engine/prepare.h"
#include "engine/targets/gguf/presets.h"
