#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "engine/analysis/prepared_model.h"
#include "engine/platform/output_file.h"
#include "engine/recipe/recipe.h"

/// The file of a recipe. Everything here throws FileError, which names `path`.
namespace quantscope {

/// All that the user has chosen for a model, and that a recipe's file remembers.
struct Setting {
  Recipe recipe;
  Preparation preparation;
  bool operator==(const Setting&) const = default;
};

/// The calibration files need not exist. No rule is marked as the preset's, which takes a model.
Setting loadSetting(const std::filesystem::path& path);

/// Writes the file whole or not at all. It names calibration files relative to its own folder.
void saveSetting(const Setting& setting, const std::filesystem::path& path, bool replace,
                 ProtectedFiles inputs = {});

/// The same for a setting that lies within the file `path`.
Setting settingFrom(const nlohmann::json& object, const std::filesystem::path& path);
std::string settingText(const Setting& setting, const std::filesystem::path& path);

/// The way from the folder of `path` to `file`. Empty for an empty one.
std::string seenFrom(const std::filesystem::path& path, const std::filesystem::path& file);

/// These leave the target and the calibration aside.
Recipe loadRecipe(const std::filesystem::path& path);
Recipe parseRecipe(std::string_view text, const std::filesystem::path& path);
std::string recipeText(const Recipe& recipe, const std::filesystem::path& path = "the recipe");

/// `chosen`, with the target and the calibration files of `remembered` where it has none.
Preparation filledFrom(Preparation chosen, const Preparation& remembered);

}  // namespace quantscope
