#include "app/cli/options.h"

#include "app/cli/console.h"

namespace quantscope::cli {
namespace {

ModelPointer openedModelOf(const Options& options) {
  return withProgress("Opening", OpenRequest{options.model});
}

Destination savedRecipeOf(const Options& options) {
  return {.path = options.savedRecipe, .replace = options.output.replace};
}

Prepared prepareAsAsked(const Options& options, const ModelPointer& model, bool withRecipe) {
  PrepareRequest request{model, options.preparation};
  if (withRecipe) request.source = recipeSourceOf(options);
  Prepared prepared = withProgress("Preparing", request);
  prepared.recipe.all |= options.all;
  // What is said of the recipe waits for a calibration that is yet to be made.
  for (const std::string& notice : options.calibrateOn ? prepared.model->notices : prepared.notices)
    report("note: " + notice);

  const std::filesystem::path& saved = options.savedRecipe;
  if (saved.empty()) return prepared;
  if (!options.output.path.empty() &&
      weakly_canonical(absolute(saved)) == weakly_canonical(absolute(options.output.path))) {
    throw UsageError("--save-recipe and --output need different names");
  }
  createOutput(inputsOf(options, prepared), savedRecipeOf(options), "command");
  return prepared;
}

Prepared openAsAsked(const Options& options, bool withRecipe) {
  const ModelPointer opened = openedModelOf(options);
  if (opened->fixed && (options.scheme || !options.recipe.empty() || options.all ||
                        options.preparation != Preparation())) {
    throw FileError(
        options.model,
        "is a saved analysis, which holds no weights to quantize anew; give the model itself");
  }
  return prepareAsAsked(options, opened, withRecipe);
}

}  // namespace

void loadRecipeInto(Options& options, const std::filesystem::path& file) {
  if (file.empty() || targetOfPreset(file.string())) return;
  LoadRecipeRequest request{file, options.preparation};
  if (options.calibrateOn) request.chosen.calibration = "to be made";  // The recipe's may be gone.
  const Setting loaded = withProgress("Opening", request);
  options.loadedRecipe = loaded.recipe;
  options.preparation = loaded.preparation;
  if (options.calibrateOn) options.preparation.calibration.clear();
}

RecipeSource recipeSourceOf(const Options& options) {
  if (targetOfPreset(options.recipe.string())) return PresetName{options.recipe.string()};
  if (!options.recipe.empty()) return LoadedRecipe{options.loadedRecipe, options.recipe};
  return options.scheme ? RecipeSource(Recipe{*options.scheme}) : UsualScheme();
}

ModelPointer modelOf(const Options& options) { return openAsAsked(options, false).model; }

Prepared settingOf(const Options& options) { return openAsAsked(options, true); }

Prepared comparisonOf(const Options& options, const std::filesystem::path& other) {
  const CompareRequest request{openedModelOf(options), other, options.preparation};
  return prepareAsAsked(options, withProgress("Matching", request), true);
}

RequestInputs inputsOf(const Options& options, const Prepared& prepared) {
  return {prepared.model, prepared.recipe, options.recipe};
}

void saveRecipeInUse(const Options& options, const Prepared& prepared) {
  if (options.savedRecipe.empty()) return;
  withProgress("Saving", SaveRecipeRequest{{prepared.recipe, prepared.model->preparation},
                                           inputsOf(options, prepared),
                                           savedRecipeOf(options)});
}

}  // namespace quantscope::cli
