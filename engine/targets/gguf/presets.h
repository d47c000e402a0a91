#pragma once

#include <span>
#include <string_view>

#include "engine/analysis/recipe.h"
#include "engine/model/model.h"

namespace quantscope {

/// llama.cpp's mixtures, as "Q4_K_M", from the smallest to the largest.
std::span<const std::string_view> presetNames();

/// In any letter case.
bool isPreset(std::string_view name);

/// The mixture as an ordinary recipe, with rules that name this model's tensors. Each rule decides
/// at least one tensor.
Recipe presetRecipe(std::string_view name, const Model& model);

}  // namespace quantscope
