#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/model/model.h"
#include "engine/recipe/recipe.h"

namespace quantscope {

/// The pattern for a tensor and its counterparts at other depths: "layers.*.mlp.weight".
std::string patternOfRole(std::string_view name);

/// Few and readable patterns that together match these tensors of the model and no others.
std::vector<std::string> patternsFor(const Model& model, std::span<const std::size_t> tensors);

/// What a scheme given to a group is meant for: not its biases and norms, unless it has only such.
std::vector<std::size_t> weightsAmong(const Model& model, const Recipe& recipe,
                                      std::span<const std::size_t> tensors);

/// With rules in front that give the tensors `scheme`, and without those that this leaves idle.
Recipe withScheme(const Recipe& recipe, const Model& model, std::span<const std::size_t> tensors,
                  const OptionalScheme& scheme);

/// With no rule matching these tensors. All others keep their scheme.
Recipe withoutRulesFor(const Recipe& recipe, const Model& model,
                       std::span<const std::size_t> tensors);

/// Without the rules that a preset wrote.
Recipe withoutPreset(Recipe recipe);

/// What to tell the user where a calibration changes nothing under the recipe's default scheme.
std::string idleCalibrationNote(const Recipe& recipe);

/// With `search` in every scheme that has the option and would not heed a calibration without it.
Recipe withSearch(Recipe recipe);

}  // namespace quantscope
