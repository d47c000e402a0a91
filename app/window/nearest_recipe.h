#pragma once

#include <QString>
#include <optional>

#include "engine/targets/target.h"

namespace quantscope {

/// What the export dialog offers where a format cannot hold a scheme of the recipe.
struct NearestRecipe {
  Recipe recipe;
  QString reason;
  QString offer;  ///< As "Use q4_0".
};

/// Nothing if `format` holds `recipe` as it is.
std::optional<NearestRecipe> nearestRecipeFor(const Target& format, Recipe recipe);

}  // namespace quantscope
