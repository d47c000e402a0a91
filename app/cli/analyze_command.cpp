#include <fmt/core.h>

#include <algorithm>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/sharing.h"
#include "app/cli/summary.h"
#include "app/cli/table.h"
#include "engine/analysis/fixed_results.h"
#include "engine/analysis/metrics.h"
#include "engine/model/tensor_titles.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

/// A stack has too many experts for a row each, so it shows the one with the largest error.
void addExperts(Table& table, const TensorResult& result) {
  if (result.experts.empty()) return;
  const auto worst = std::ranges::max_element(result.experts, {}, [](const ExpertErrors& expert) {
    return expert.predictedKl ? expert.predictedKl
                              : expert.output.value_or(expert.weighted).relative();
  });
  std::vector<std::string> cells{fmt::format("  worst expert: {}", worst - result.experts.begin()),
                                 "", "", "", ""};
  for (const Metric* metric : metricsIn(Metric::kTables)) {
    cells.push_back(metric->needs ? metric->format(metric->of(worst->measurements())) : "");
  }
  table.add(std::move(cells));
}

void printTensors(const Outcome& outcome) {
  const std::vector<const Metric*> metrics = metricsIn(Metric::kTables);
  std::vector<Table::Column> columns{
      {"Tensor"}, {"Shape", kRight}, {"Scheme"}, {"Bits", kRight}, {"Size", kRight}};
  for (const Metric* metric : metrics) columns.push_back({metric->title, kRight});
  columns.push_back({"Note"});
  Table table(std::move(columns));
  for (const ResultPointer& result : outcome.results) {
    const TensorInfo& tensor = outcome.model.tensors()[result->tensor];
    if (!result->assignment.scheme && isGraphConstant(outcome.model.catalogue(), tensor)) continue;
    const Assignment& assignment = result->assignment;
    std::string note = (assignment.fallbackFrom ? "fall-back: " : "") + assignment.reason;
    if (!tensor.tiedTo.empty()) note += (note.empty() ? "tied to " : "; tied to ") + tensor.tiedTo;
    if (!result->warnings.empty()) note += note.empty() ? "see warning" : "; see warning";
    std::vector<std::string> cells{
        tensor.name, formatShape(tensor.sourceShape()), shortName(assignment.scheme),
        fmt::format("{:.2f}", result->bitsPerWeight), formatBytes(assignment.bytes)};
    for (const Metric* metric : metrics) {
      cells.push_back(assignment.scheme ? metric->formatWithShare(*result, outcome.totals) : "");
    }
    cells.push_back(note);
    table.add(std::move(cells));
    addExperts(table, *result);
  }
  table.print();
  if (!outcome.results.empty()) print("\n");
}

void printUnmatched(const PreparedModel& model) {
  const auto& fixed = model.fixed;
  if (!fixed || fixed->unmatched.empty()) return;
  Table table({{"Unmatched tensor"}, {"File"}, {"Shape", kRight}, {"Reason"}});
  for (const Unmatched& tensor : fixed->unmatched) {
    table.add({tensor.name, tensor.inOriginal ? "original" : "other", formatShape(tensor.shape),
               tensor.reason});
  }
  table.print();
  print("\n");
}

}  // namespace

void showAnalysis(const Options& options, const Prepared& prepared, bool sweeps) {
  const std::string extension = lowerCased(options.output.path.extension().string());
  if (!options.output.path.empty() && extension != ".h5" && extension != ".hdf5") {
    throw UsageError(
        "a saved analysis is HDF5; end its name in .h5, or use `report` for a web page, "
        "CSV or JSON");
  }
  const AnalysisResult analysis =
      analyzeAndSave(options, prepared, ReportRequest::Format::SavedAnalysis, sweeps);
  const Outcome outcome = analysis.outcome();
  if (options.json) return printOutcomeJson(outcome, options);
  printTensors(outcome);
  printUnmatched(outcome.model);
  printSummary(outcome);
  if (!options.output.path.empty()) announceFile(options.output.path);
  reportWarnings(outcome.model, outcome.results);
}

void declareAnalyze(Declarer& declarer) {
  const auto sweeps = std::make_shared<bool>(true);
  declarer.begin(
      "analyze",
      [sweeps](const Options& options) { showAnalysis(options, settingOf(options), *sweeps); },
      "Show each tensor's error and size under a scheme",
      {"model.safetensors --scheme kbit4", "model-folder --recipe mix.json --json"});
  declarer.takeModel("MODEL");
  declarer.takeRecipe();
  declarer.takeTarget();
  declarer.takeCalibration();
  declarer.takeRounding();
  declarer.takeTrust();
  declarer.takeDevice();
  declarer.takeHistograms();
  declarer.takeOutput("Also save the analysis, as FILE.h5, for the window to open anywhere", false);
  declarer.takeFlag("--no-sweep",
                    "Save the analysis without the sweep, which takes longer than the rest",
                    [sweeps] { *sweeps = false; });
}

}  // namespace quantscope::cli
