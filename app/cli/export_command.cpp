#include <fmt/core.h>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/progress_bar.h"
#include "app/cli/summary.h"
#include "engine/analysis/codebook_file.h"
#include "engine/analysis/hex_text.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

/// A scheme keeps its levels but not their file, so that is known by its content.
bool holdsCodebookOf(const Choice& scheme, const std::filesystem::path& file) {
  if (!scheme || scheme->codebook.empty()) return false;
  try {
    return withCodebook(*scheme, file) == *scheme;
  } catch (const FileError&) {
    return false;
  }
}

/// The exporter protects the model's files, but it does not know where the recipe came from.
void protectRecipe(const Options& options, const Recipe& recipe) {
  bool isCodebook = holdsCodebookOf(recipe.defaultScheme, options.output.path);
  for (const Recipe::Rule& rule : recipe.rules) {
    isCodebook = isCodebook || holdsCodebookOf(rule.scheme, options.output.path);
  }
  if (isCodebook)
    throw FileError(options.output.path, "is a codebook of this export; choose another name");
  std::error_code ignored;
  if (std::filesystem::equivalent(options.recipe, options.output.path, ignored)) {
    throw FileError(options.output.path, "is the recipe of this export; choose another name");
  }
}

}  // namespace

void runExport(const Options& options) {
  const std::shared_ptr<const Model> model = modelOf(options);
  const Recipe recipe = recipeOf(options, *model);
  protectRecipe(options, recipe);
  reportIdleRules(*model, recipe);
  Quantizer quantizer(options.device);
  const ExportPlan plan = withProgress("Exporting", [&](Task& task) {
    return exportModel(quantizer, model, recipe, options.output, task);
  });

  const Outcome outcome{*model, quantizer.device(), plan.results, plan.totals};
  if (options.json) return printOutcomeJson(outcome, options, &plan);
  printSummary(outcome);
  print(fmt::format("\nWrote {} ({}, {})\n", printable(options.output.path.string()), plan.format,
                    formatBytes(plan.fileBytes)));
  reportWarnings(*model, plan.results);
}

void runDecode(const Options& options) {
  const std::shared_ptr<const Model> model =
      options.hex ? openHexText(options.model, **options.scheme, options.shape,
                                options.reading.value_or(ReadingMode()))
                  : modelOf(options);
  const std::vector<std::string> warnings = withProgress("Decoding", [&](Task& task) {
    return decodeModel(*model, options.decodedType, options.output, task);
  });

  const auto bytes = static_cast<std::int64_t>(std::filesystem::file_size(options.output.path));
  if (options.json) return printDecodedJson(options, bytes, warnings);
  for (const std::string& warning : warnings) report("warning: " + warning);
  print(fmt::format("Wrote {} ({}, {})\n", printable(options.output.path.string()),
                    toString(options.decodedType), formatBytes(bytes)));
}

}  // namespace quantscope::cli
