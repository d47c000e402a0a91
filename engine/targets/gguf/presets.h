#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "engine/analysis/prepared_model.h"
#include "engine/recipe/recipe.h"

namespace quantscope {

struct ExportInput;

/// llama.cpp's mixtures, as "Q4_K_M", in the order of gguf::mixtureGroups.
std::span<const std::string_view> presetNames();

/// The mixture as an ordinary recipe, with rules that name this model's tensors. Each rule decides
/// at least one tensor. Throws SchemeError if there is no such preset.
Recipe presetRecipe(std::string_view name, const PreparedModel& model);

/// Marks the rules of a loaded recipe that are still as its preset writes them for this model.
Recipe withPresetMarked(Recipe recipe, const PreparedModel& model);

/// The general.file_type of the preset that asks for the same types as were asked for, if any does.
std::optional<std::uint32_t> presetFileType(const ExportInput& input);

}  // namespace quantscope
