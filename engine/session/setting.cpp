#include "engine/session/setting.h"

#include <fmt/core.h>

#include <cctype>
#include <utility>

#include "engine/analysis/fixed_results.h"
#include "engine/compare/compare.h"
#include "engine/recipe/recipe_edits.h"
#include "engine/recipe/rule_index.h"
#include "engine/saved/project_file.h"
#include "engine/session/open_model.h"
#include "engine/targets/gguf/presets.h"
#include "engine/targets/gguf/tensor_rules.h"
#include "engine/targets/prepare.h"
#include "engine/targets/target.h"
#include "engine/text.h"

namespace quantscope {
namespace {

/// A rule that matches nothing is most likely misspelt. A target may leave its tensor out, though.
void requireMatches(const LoadedRecipe& loaded, const PreparedModel& model) {
  const auto& [recipe, file] = loaded;
  const std::vector<RuleUse> uses = useOfRules(recipe, model);
  const std::vector<RuleUse> inSource = model.source ? useOfRules(recipe, *model.source) : uses;
  for (std::size_t i = 0; i < uses.size(); ++i) {
    if (uses[i].matched > 0 || inSource[i].matched > 0) continue;
    throw FileError(
        file, "the rule " + inQuotes(recipe.rules[i].match) +
                  " matches no tensor; a pattern must fit the whole name, as `info` lists it");
  }
}

Recipe recipeFrom(const RecipeSource& source, const PreparedModel& model, bool forEditing) {
  if (model.fixed) return model.fixed->recipe.value_or(Recipe());
  if (const auto* recipe = std::get_if<Recipe>(&source)) return *recipe;
  if (const auto* preset = std::get_if<PresetName>(&source)) {
    return targetOfPreset(preset->name)->presetRecipe(preset->name, model);
  }
  const auto* loaded = std::get_if<LoadedRecipe>(&source);
  if (!loaded) return {usualSchemeOf(targetNamed(model.preparation.target))};
  if (forEditing) return withPresetMarked(loaded->recipe, model);
  requireMatches(*loaded, model);
  return loaded->recipe;
}

}  // namespace

ModelPointer OpenRequest::operator()(Task& task) const {
  ModelPointer model = path.empty() ? openSampleModel() : openModel(path);
  task.advance(0);
  return model;
}

ModelPointer CompareRequest::operator()(Task& task) const {
  return compareModels(original, openModel(other), calibration, task);
}

Setting LoadRecipeRequest::operator()(Task& /*task*/) const {
  Setting loaded = isProjectFile(file) ? ProjectFile(file).read().work.setting : loadSetting(file);
  Preparation& remembered = loaded.preparation;
  for (const auto& [member, key] : {std::pair(&Preparation::calibration, "calibration"),
                                    std::pair(&Preparation::imatrix, "imatrix"),
                                    std::pair(&Preparation::activations, "activations")}) {
    std::filesystem::path& named = remembered.*member;
    if (std::error_code ignored; named.empty() || exists(named, ignored)) continue;
    if ((chosen.*member).empty()) {
      const std::string remedy =
          prefersFile
              ? "put that file back, or load it from where it is and then the recipe"
              : fmt::format("give that file with --{0}, or take \"{0}\" out of the recipe", key);
      throw FileError(file, "was made with " + named.string() + ", which is not there; " + remedy);
    }
    named.clear();
  }
  remembered = prefersFile ? filledFrom(remembered, chosen) : filledFrom(chosen, remembered);
  return loaded;
}

Prepared PrepareRequest::operator()(Task& task) const {
  Prepared prepared;
  const auto* preset = source ? std::get_if<PresetName>(&*source) : nullptr;
  const Target* target = preset ? targetOfPreset(preset->name) : nullptr;
  if (preset && !target) throw SchemeError("there is no preset " + inQuotes(preset->name));
  if (target && preparation.target.empty()) {
    Preparation implied = preparation;
    implied.target = target->name;
    try {
      prepared.model = prepare(model, implied, task);
    } catch (const FileError& error) {
      std::string format(target->name);
      for (char& letter : format) letter = static_cast<char>(std::toupper(letter));
      prepared.notices.push_back(fmt::format(
          "the preset is applied to the tensors as they are, not as a {} would hold them: {}",
          format, error.what()));
    }
  }
  if (!prepared.model) prepared.model = prepare(model, preparation, task);
  for (const std::string& notice : prepared.model->notices) prepared.notices.push_back(notice);
  if (!source) return prepared;

  prepared.recipe = recipeFrom(*source, *prepared.model, forEditing);
  const std::string idle = idleCalibrationNotice(*prepared.model, prepared.recipe);
  const bool mayBeRefined = !preparation.calibration.empty();  // Whoever decides that says it.
  if (!idle.empty() && !forEditing && !mayBeRefined) prepared.notices.push_back(idle);
  const OptionalScheme& usual = prepared.recipe.defaultScheme;
  if (usual && gguf::leansOnImportance(*usual) && !preparation.hasCalibration() &&
      !prepared.model->fixed && (preset || !forEditing)) {
    prepared.notices.push_back(fmt::format(
        "{} harms a model far more without a calibration or an importance matrix than with one",
        preset ? prepared.recipe.preset : shortName(usual)));
  }
  return prepared;
}

std::string fitToTarget(Recipe& recipe, const Target* target) {
  if (!target) return {};
  std::string notice;
  const auto fit = [&](OptionalScheme& scheme) {
    const std::string reason = scheme ? target->refusal(*scheme) : "";
    if (reason.empty()) return;
    const Scheme nearest = nearestAccepted(*target, *scheme);
    if (notice.empty()) {
      notice = fmt::format("{} cannot hold {}: {}. It became {}.", target->name, shortName(scheme),
                           reason, shortName(nearest));
    }
    scheme = nearest;
  };
  fit(recipe.defaultScheme);
  for (Recipe::Rule& rule : recipe.rules) fit(rule.scheme);
  try {
    requireAccepted(*target, recipe);
  } catch (const SchemeError& error) {  // It takes one scheme for all tensors.
    recipe.rules.clear();
    notice = std::string(error.what()) + ". The rules are left out.";
  }
  return notice;
}

std::string idleCalibrationNotice(const PreparedModel& model, const Recipe& recipe) {
  if (!model.preparation.hasCalibration() || model.fixed) return {};
  const std::string note = idleCalibrationNote(recipe);
  const bool mayBeRefined = !model.preparation.calibration.empty();
  return mayBeRefined && !note.empty() ? "without error feedback, " + note : note;
}

}  // namespace quantscope
