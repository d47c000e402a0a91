#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/analysis/prepared_model.h"
#include "engine/saved/recipe_json.h"
#include "engine/task.h"

/// The requests and rules that lead from a path and the user's choices to a model and its recipe.
namespace quantscope {

struct Target;

struct OpenRequest {
  std::filesystem::path path;  ///< Empty for the sample.
  ModelPointer operator()(Task& task) const;
};

/// Gives a model whose fixed results measure the file or folder `other` against `original`.
struct CompareRequest {
  ModelPointer original;
  std::filesystem::path other;
  Preparation calibration;
  ModelPointer operator()(Task& task) const;
};

/// Gives a file's recipe, and the preparation that it remembers together with the chosen one. A
/// remembered calibration that is gone is an error, unless another is chosen.
struct LoadRecipeRequest {
  std::filesystem::path file;
  Preparation chosen;
  bool prefersFile = false;  ///< Where both name a target or a calibration.
  Setting operator()(Task& task) const;
};

struct UsualScheme {};
struct PresetName {
  std::string name;
};
struct LoadedRecipe {
  Recipe recipe;
  std::filesystem::path file;
};
using RecipeSource = std::variant<UsualScheme, Recipe, PresetName, LoadedRecipe>;

struct Prepared {
  ModelPointer model;
  Recipe recipe;  ///< Of fixed results, the one that they were made with.
  std::vector<std::string> notices;
};

/// Prepares a model and makes its recipe. Without a target, a preset implies its own.
struct PrepareRequest {
  ModelPointer model;
  Preparation preparation;
  std::optional<RecipeSource> source;  ///< Nothing where no recipe is needed.

  /// An editor shows unmatched rules and an idle calibration itself, so they are no error and no
  /// notice. It needs to know which loaded rules are a preset's.
  bool forEditing = false;

  Prepared operator()(Task& task) const;
};

/// Moves each scheme to the nearest that the target holds. Tells of the first that had to move.
std::string fitToTarget(Recipe& recipe, const Target* target);

/// What to tell the user where the model's calibration changes nothing under the recipe.
std::string idleCalibrationNotice(const PreparedModel& model, const Recipe& recipe);

}  // namespace quantscope
