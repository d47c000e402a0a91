#pragma once

#include <string>
#include <string_view>

#include "engine/analysis/prepared_model.h"
#include "engine/recipe/recipe.h"

/// Names as the ecosystem has them: the model's, then the encoding, as in Model-8B-Q4_K_M.gguf.
namespace quantscope {

/// With a hyphen for whatever a file system, a shell or a link might take for something else.
std::string asFileName(std::string_view text);

/// Without its owner, its extension and the encoding that it has now, and fit for a file's name.
std::string plainNameOf(const Catalogue& model);

/// Whether the recipe is just what its preset gives this model.
bool isPreset(const PreparedModel& model, const Recipe& recipe);

/// As "Q4_K_M" or "int4:b128", and with " mix" where the recipe has rules of its own.
std::string labelOf(const PreparedModel& model, const Recipe& recipe);

/// As "Model-Q4_K_M", without an extension.
std::string exportName(const PreparedModel& model, const Recipe& recipe);

}  // namespace quantscope
