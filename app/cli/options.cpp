#include "app/cli/options.h"

#include <fmt/core.h>
#include "app/cli/console.h"
#include "app/cli/progress_bar.h"
#include "engine/analysis/fixed_results.h"
#include "engine/export/model_files.h"
#include "engine/platform/output_file.h"
#include "engine/recipe/codebook_file.h"
#include "engine/recipe/recipe_edits.h"
#include "engine/recipe/rule_index.h"
#include "engine/saved/recipe_json.h"
#include "engine/session/open_model.h"
#include "engine/targets/gguf/presets.h"
#include "engine/targets/prepare.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

/// A rule that matches nothing is most likely misspelt. A target may leave its tensor out, though.
void requireMatches(const Recipe& recipe, const PreparedModel& model,
                    const std::filesystem::path& file) {
  const ModelPointer& source = model.source;
  const std::vector<RuleUse> uses = useOfRules(recipe, model);
  const std::vector<RuleUse> inSource = source ? useOfRules(recipe, *source) : uses;
  for (std::size_t i = 0; i < uses.size(); ++i) {
    if (uses[i].matched > 0 || inSource[i].matched > 0) continue;
    throw FileError(
        file, "the rule " + inQuotes(recipe.rules[i].match) +
                  " matches no tensor; a pattern must fit the whole name, as `info` lists it");
  }
}

/// A scheme keeps its levels but not their file, so that is known by its content.
bool holdsCodebookOf(const OptionalScheme& scheme, const std::filesystem::path& file) {
  if (!scheme || scheme->codebook.empty()) return false;
  try {
    return withCodebook(*scheme, file) == *scheme;
  } catch (const FileError&) {
    return false;
  }
}

void checkSavedRecipe(const Options& options, const PreparedModel& model, const Recipe& recipe) {
  const std::filesystem::path& path = options.savedRecipe;
  if (path.empty()) return;
  if (!options.output.path.empty() &&
      weakly_canonical(absolute(path)) == weakly_canonical(absolute(options.output.path))) {
    throw UsageError("--save-recipe and --output need different names");
  }
  protectRecipe(options.recipe, recipe, path, "command");
  static_cast<void>(OutputFile(path, options.output.replace, protectedFilesOf(model)));
}

}  // namespace

ModelPointer openedModelOf(const Options& options) {
  return options.model.empty() ? openSampleModel() : openModel(options.model);
}

ModelPointer modelOf(const Options& options) {
  const auto opened = openedModelOf(options);
  if (opened->fixed && (options.scheme || !options.recipe.empty() || options.all ||
                        options.preparation != Preparation())) {
    throw FileError(
        options.model,
        "is a saved analysis, which holds no weights to quantize anew; give the model itself");
  }
  const auto preparedFor = [&](const Preparation& preparation) {
    return withProgress("Preparing",
                        [&](Task& task) { return prepare(opened, preparation, task); });
  };
  ModelPointer model;
  // Presets are mixtures for llama.cpp, so by themselves they mean the model as a GGUF holds it.
  if (Preparation implied = options.preparation;
      implied.target.empty() && isPreset(options.recipe.string())) {
    implied.target = "gguf";
    try {
      model = preparedFor(implied);
    } catch (const FileError& error) {
      model = preparedFor(options.preparation);
      report(std::string("note: the preset is applied to the tensors as they are, not as a GGUF "
                         "would hold them: ") +
             error.what());
    }
  }
  if (!model) model = preparedFor(options.preparation);
  for (const std::string& notice : model->notices) report("note: " + notice);
  return model;
}

Preparation preparationWith(const std::filesystem::path& recipe, const Preparation& chosen) {
  if (recipe.empty() || isPreset(recipe.string())) return chosen;
  Preparation filled = filledFrom(chosen, loadSetting(recipe).preparation);
  for (const auto& [file, key] : {std::pair(&Preparation::imatrix, "imatrix"),
                                  std::pair(&Preparation::activations, "activations")}) {
    std::error_code ignored;
    if (filled.*file == chosen.*file || exists(filled.*file, ignored)) continue;
    throw FileError(recipe, fmt::format("was made with {0}, which is not there; give that file "
                                        "with --{1}, or take \"{1}\" out of the recipe",
                                        (filled.*file).string(), key));
  }
  return filled;
}

Recipe recipeOf(const Options& options, const PreparedModel& model) {
  Recipe recipe;
  if (const auto& fixed = model.fixed) {
    recipe = fixed->recipe.value_or(Recipe());
  } else if (options.recipe.empty()) {
    const Target* target = targetNamed(model.preparation.target);
    recipe.defaultScheme =
        options.scheme.value_or(parseChoice(target ? target->candidates.front() : "int4"));
  } else if (isPreset(options.recipe.string())) {
    recipe = presetRecipe(options.recipe.string(), model);
  } else {
    recipe = loadRecipe(options.recipe);
    requireMatches(recipe, model, options.recipe);
  }
  recipe.all |= options.all;
  checkSavedRecipe(options, model, recipe);
  if (const std::string note = idleCalibrationNote(recipe);
      !note.empty() && model.preparation.hasCalibration() && !model.fixed) {
    report("note: " + note);
  }
  return recipe;
}

void saveRecipeInUse(const Options& options, const PreparedModel& model, const Recipe& recipe) {
  if (options.savedRecipe.empty()) return;
  saveSetting({recipe, model.preparation}, options.savedRecipe, options.output.replace,
              protectedFilesOf(model));
}

void protectRecipe(const std::filesystem::path& file, const Recipe& recipe,
                   const std::filesystem::path& output, const std::string& work) {
  bool isCodebook = holdsCodebookOf(recipe.defaultScheme, output);
  for (const Recipe::Rule& rule : recipe.rules) {
    isCodebook = isCodebook || holdsCodebookOf(rule.scheme, output);
  }
  if (isCodebook)
    throw FileError(output, "is a codebook of this " + work + "; choose another name");
  std::error_code ignored;
  if (std::filesystem::equivalent(file, output, ignored)) {
    throw FileError(output, "is the recipe of this " + work + "; choose another name");
  }
}

}  // namespace quantscope::cli
