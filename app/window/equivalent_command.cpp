#include "app/window/equivalent_command.h"

#include <algorithm>

#include "app/window/document.h"
#include "engine/analysis/fixed_results.h"
#include "engine/text.h"

namespace quantscope {
namespace {

bool isPlain(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
         std::string_view("_-./:,+").find(c) != std::string_view::npos;
}

}  // namespace

std::string shellQuoted(std::string_view word) {
  if (!word.empty() && std::ranges::all_of(word, isPlain)) return std::string(word);

  // Control characters would act on the terminal as they are pasted, so they become escapes.
  const bool shows = printable(word) == word;
  std::string quoted = shows ? "'" : "$'";
  for (const char c : word) {
    const auto byte = static_cast<unsigned char>(c);
    if (shows || isPlain(c)) {
      quoted += c == '\'' ? R"('\'')" : std::string(1, c);
    } else {
      quoted += '\\';
      for (const int shift : {6, 3, 0}) quoted += static_cast<char>('0' + ((byte >> shift) & 7));
    }
  }
  return quoted + "'";
}

std::string equivalentCommand(const Document& document, const std::filesystem::path& recipeFile) {
  const Catalogue& model = document.results().model()->catalogue();
  const FixedResults* fixed = document.fixed();
  const bool compares = fixed && !fixed->other.empty();
  std::string command = compares ? "quantscope-cli compare" : "quantscope-cli analyze";
  const auto add = [&](std::string_view option, const std::string& value) {
    if (!value.empty()) command.append(option).append(shellQuoted(value));
  };
  add(" ", model.path.empty() ? "--sample" : anchored(model.path).string());
  if (compares) add(" ", anchored(fixed->other));
  if (fixed && !fixed->hasWeights) return command;

  const Recipe& recipe = document.recipe();
  if (!fixed && recipe.rules.empty()) {
    add(" --scheme ", toString(recipe.defaultScheme));
    if (recipe.all) command += " --all";
  } else if (!fixed) {
    add(" --recipe ", anchored(recipeFile));
  }
  if (!fixed) add(" --target ", document.preparation().target);
  add(" --calibration ", anchored(document.preparation().calibration));
  if (!fixed && !document.preparation().calibration.empty() &&
      document.results().refinedCount() == 0) {
    command += " --rounding nearest";
  } else if (document.results().refinedCount() > 0 && document.effort() == Effort::High) {
    command += " --effort high";
  }
  add(" --imatrix ", anchored(document.preparation().imatrix));
  add(" --activations ", anchored(document.preparation().activations));
  if (document.deviceChoice() != DeviceChoice::Auto) {
    add(" --backend ", document.deviceChoice() == DeviceChoice::Cpu ? "cpu" : "cuda");
  }
  return command;
}

std::filesystem::path anchored(const std::filesystem::path& path) {
  std::error_code ignored;
  return path.is_relative() && exists(path, ignored) ? absolute(path, ignored) : path;
}

}  // namespace quantscope
