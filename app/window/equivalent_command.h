#pragma once

#include <filesystem>
#include <string>

#include "engine/publish/shell_words.h"

namespace quantscope {

class Document;
struct ExportRequest;

/// The command that prints what the window shows. `recipeFile` must hold the recipe if that has
/// rules.
std::string equivalentCommand(const Document& document, const std::filesystem::path& recipeFile);

/// The command that makes this export. Its recipe is a scheme, a preset, or in its recipe's file.
std::string equivalentCommand(const Document& document, const ExportRequest& request, bool refines);

/// A path that means the same from any folder. A model's name in the Hugging Face cache stays.
std::filesystem::path anchored(const std::filesystem::path& path);

}  // namespace quantscope
