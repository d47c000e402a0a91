#include <fmt/core.h>

#include <algorithm>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/progress_bar.h"
#include "app/cli/sharing.h"
#include "app/cli/summary.h"
#include "app/cli/table.h"
#include "engine/analysis/alignment.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

/// A stack has too many experts for a row each, so it shows the one with the largest error.
void addExperts(Table& table, const TensorResult& result) {
  if (result.experts.empty()) return;
  const auto worst = std::ranges::max_element(result.experts, {}, [](const ExpertErrors& expert) {
    return expert.output.value_or(expert.weighted).relative();
  });
  table.add({fmt::format("  worst expert: {}", worst - result.experts.begin()), "", "", "", "", "",
             "", formatRelative(worst->weighted), formatRelative(worst->output)});
}

void printTensors(const Outcome& outcome) {
  constexpr auto kRight = Table::Align::Right;
  Table table({{"Tensor"},
               {"Shape", kRight},
               {"Scheme"},
               {"Bits", kRight},
               {"Size", kRight},
               {"SQNR dB", kRight},
               {"Max error", kRight},
               {"Weighted error", kRight},
               {"Output error", kRight},
               {"Note"}});
  for (const ResultPointer& result : outcome.results) {
    const TensorInfo& tensor = outcome.model.tensors()[result->tensor];
    const Assignment& assignment = result->assignment;
    const bool quantized = assignment.scheme.has_value();
    std::string note = (assignment.fallbackFrom ? "fall-back: " : "") + assignment.reason;
    if (!tensor.tiedTo.empty()) note += (note.empty() ? "tied to " : "; tied to ") + tensor.tiedTo;
    if (!result->warnings.empty()) note += note.empty() ? "see warning" : "; see warning";
    table.add({tensor.name, formatShape(tensor.sourceShape()), shortName(assignment.scheme),
               fmt::format("{:.2f}", result->bitsPerWeight), formatBytes(assignment.bytes),
               quantized ? formatSqnr(result->statistics.sqnrDb()) : "",
               quantized ? fmt::format("{:.2e}", result->statistics.maxError) : "",
               formatRelative(result->weighted), formatRelative(result->output), note});
    addExperts(table, *result);
  }
  table.print();
  if (!outcome.results.empty()) print("\n");
}

}  // namespace

void showAnalysis(const Options& options, const ModelPointer& prepared, bool sweeps) {
  const Recipe recipe = recipeOf(options, *prepared);
  const ModelPointer model = alignedFor(prepared, recipe);
  protectRecipe(options.recipe, recipe, options.output.path, "analysis");
  AnalysisFile saved(options, *model);
  DeviceOptions device = options.device;
  device.storesSearches = false;
  Quantizer quantizer(device);
  const std::vector<ResultPointer> results =
      withProgress("Analysing", [&](Task& task) { return quantizer.analyze(model, recipe, task); });

  const Totals totals = totalsOf(*model, results);
  const Outcome outcome{*model, quantizer.device(), results, totals};
  reportIdleRules(*model, recipe);
  saved.write(quantizer, model, outcome, recipe, sweeps);
  saveRecipeInUse(options, *model, recipe);
  if (options.json) return printOutcomeJson(outcome, options);
  printTensors(outcome);
  printUnmatched(*model);
  printSummary(outcome);
  if (!options.output.path.empty()) announceFile(options.output.path);
  reportWarnings(*model, results);
}

void declareAnalyze(Declarer& declarer) {
  const auto sweeps = std::make_shared<bool>(true);
  declarer.begin(
      "analyze",
      [sweeps](const Options& options) { showAnalysis(options, modelOf(options), *sweeps); },
      "Show each tensor's error and size under a scheme",
      {"model.safetensors --scheme kbit4", "model-folder --recipe mix.json --json"});
  declarer.takeModel("MODEL");
  declarer.takeRecipe();
  declarer.takeTarget();
  declarer.takeCalibration();
  declarer.takeDevice();
  declarer.takeHistograms();
  declarer.takeOutput("Also save the analysis, as FILE.h5, for the window to open anywhere", false);
  declarer.takeFlag("--no-sweep",
                    "Save the analysis without the sweep, which takes longer than the rest",
                    [sweeps] { *sweeps = false; });
}

}  // namespace quantscope::cli
