#include <fmt/core.h>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/progress_bar.h"
#include "app/cli/summary.h"
#include "app/cli/table.h"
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

std::string formatCost(std::int64_t bytes) {
  return bytes == 0 ? "none" : (bytes > 0 ? "+" : "-") + formatBytes(std::abs(bytes));
}

void printDeviations(const ExportPlan& plan) {
  if (plan.deviations.empty()) return;
  constexpr auto kRight = Table::Align::Right;
  Table table({{"Kept or falling back"},
               {"Asked"},
               {"Gets"},
               {"Size", kRight},
               {"Cost", kRight},
               {"SQNR dB", kRight},
               {"Reason"}});
  for (const Deviation& deviation : plan.deviations) {
    const TensorResult& result = *plan.results[deviation.tensor];
    const Assignment& assignment = result.assignment;
    table.add({plan.model->tensors()[deviation.tensor].name,
               assignment.fallbackFrom ? shortName(assignment.fallbackFrom) : "",
               shortName(assignment.scheme), formatBytes(assignment.bytes),
               formatCost(deviation.extraBytes),
               assignment.scheme ? formatSqnr(result.statistics.sqnrDb()) : "", assignment.reason});
  }
  table.print();
  print("\n");
}

void printFiles(const ExportPlan& plan) {
  if (plan.files.size() == 1) return;
  Table table({{"File"}, {"Bytes", Table::Align::Right}});
  for (const Blueprint::File& file : plan.files) table.add({file.name, formatCount(file.bytes)});
  table.print();
  print("\n");
}

void printExport(const Options& options, const Recipe& recipe, const Outcome& outcome,
                 const ExportPlan& plan) {
  if (options.dryRun) {
    printDeviations(plan);
    printFiles(plan);
  }
  printSummary(outcome);
  const std::string path = printable(options.output.path.string());
  const std::string size = formatBytes(plan.fileBytes);
  if (options.dryRun) {
    print(fmt::format("\nWould write {} ({}, {}): exactly {}\n", path.empty() ? "the export" : path,
                      plan.format, size, formatCount(plan.fileBytes, "byte")));
  } else {
    print(fmt::format("\nWrote {} ({}, {})\n", path, plan.format, size));
  }
  const std::string_view runtimes = runtimesLoading(*targetNamed(plan.format), recipe);
  if (!runtimes.empty()) print(fmt::format("For {}\n", runtimes));
  reportWarnings(outcome.model, plan.results);
}

}  // namespace

void runExport(const Options& options) {
  const std::shared_ptr<const Model> model = modelOf(options);
  const Recipe recipe = recipeOf(options, *model);
  protectRecipe(options, recipe);
  reportIdleRules(*model, recipe);
  if (options.dryRun && !options.output.path.empty()) checkOutput(*model, options.output);
  Quantizer quantizer(options.device);
  const ExportPlan plan = withProgress(options.dryRun ? "Measuring" : "Exporting", [&](Task& task) {
    return options.dryRun ? planExport(quantizer, model, recipe, options.output, task)
                          : exportModel(quantizer, model, recipe, options.output, task);
  });

  const Outcome outcome{*plan.model, quantizer.device(), plan.results, plan.totals};
  if (options.json) {
    printOutcomeJson(outcome, options, &plan);
  } else {
    printExport(options, recipe, outcome, plan);
  }
  if (options.dryRun && options.output.strict) {
    flushOutput();  // The list says what to change.
    refuseFallbacks(plan, describeModel(*model));
  }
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
