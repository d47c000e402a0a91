#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace quantscope {

class Document;

/// One word for a shell, on one line, whatever characters it holds.
std::string shellQuoted(std::string_view word);

/// The command that prints what the window shows. `recipeFile` must hold the recipe if that has
/// rules.
std::string equivalentCommand(const Document& document, const std::filesystem::path& recipeFile);

/// A path that means the same from any folder. A model's name in the Hugging Face cache stays.
std::filesystem::path anchored(const std::filesystem::path& path);

}  // namespace quantscope
