#include "app/cli/options.h"

namespace quantscope::cli {

std::shared_ptr<const Model> modelOf(const Options& options) {
  return options.model.empty() ? openSampleModel() : openModel(options.model);
}

Recipe recipeOf(const Options& options) {
  Recipe recipe;
  if (options.recipe.empty()) {
    recipe.defaultScheme = options.scheme.value_or(parseChoice("int4"));
  } else {
    recipe = loadRecipe(options.recipe);
  }
  recipe.all |= options.all;
  return recipe;
}

}  // namespace quantscope::cli
