#include "app/cli/summary.h"

#include <fmt/core.h>

#include <map>

#include "app/cli/console.h"
#include "app/cli/table.h"
#include "engine/analysis/fixed_results.h"
#include "engine/analysis/meters/measure.h"
#include "engine/analysis/metrics.h"
#include "engine/recipe/rule_index.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

std::string describeFallbacks(const Outcome& outcome) {
  std::map<std::string, std::int64_t> counts;
  for (const ResultPointer& result : outcome.results) {
    const Assignment& assignment = result->assignment;
    if (!assignment.fallbackFrom) continue;
    ++counts[shortName(assignment.fallbackFrom) + " to " + shortName(assignment.scheme)];
  }
  std::string text;
  for (const auto& [change, count] : counts) {
    text +=
        fmt::format("{}{} from {}", text.empty() ? "" : ", ", formatCount(count, "tensor"), change);
  }
  return text;
}

}  // namespace

std::string describeModel(const PreparedModel& model) {
  const Catalogue& catalogue = model.catalogue();
  if (!catalogue.synthetic) return catalogue.path.string();
  return "built-in sample: synthetic random weights, not a trained model";
}

std::string formatSqnr(std::optional<double> decibels) {
  return decibels ? fmt::format("{:.2f}", *decibels) : "exact";
}

void printSummary(const Outcome& outcome, const std::vector<std::vector<std::string>>& more) {
  const Totals& totals = outcome.totals;
  Table table({{}, {}});
  table.add({"Model", describeModel(outcome.model)});
  if (const auto& fixed = outcome.model.fixed) table.add({"", fixed->description});
  const DeviceInfo device = deviceOf(outcome);
  table.add({"Device", device.name});
  if (!device.whyCpu.empty()) table.add({"Why CPU", device.whyCpu});
  table.add(
      {"Quantized",
       fmt::format("{} of {}, {} of {} weights",
                   formatCount(static_cast<std::int64_t>(totals.quantizedTensors)),
                   formatCount(std::ssize(outcome.results), "tensor"),
                   formatRoughCount(totals.statistics.count), formatRoughCount(totals.weights))});
  if (totals.fallbackTensors > 0) table.add({"Fall-backs", describeFallbacks(outcome)});
  table.add(
      {"Size", fmt::format("{} → {}, {:.2f} bits per weight", formatBytes(totals.originalBytes),
                           formatBytes(totals.bytes), totals.bitsPerWeight)});
  if (const auto count = static_cast<std::int64_t>(totals.unmeasuredTensors); count > 0) {
    table.add(
        {"SQNR", "not known: " + formatCount(count, "weight tensor") + " could not be measured"});
  }
  for (const Metric* metric : metricsIn(Metric::kTables)) {
    if (const std::optional<double> total = metric->ofTotal(totals)) {
      table.add({metric->title, metric->format(total) + ' ' + detailOfTotal(*metric, outcome)});
    }
  }
  if (totals.sampledTensors > 0) table.add({"Estimated", describeEstimates(totals)});
  if (const Measure measure = measureOf(totals); measure != Measure::Weight) {
    table.add({"Measure", describe(measure)});
  }
  for (const std::vector<std::string>& line : more) table.add(line);
  table.print();
}

void reportWarnings(const PreparedModel& model, std::span<const ResultPointer> results) {
  constexpr std::int64_t kMostShown = 20;
  flushOutput();
  std::int64_t count = 0;
  for (const ResultPointer& result : results) {
    for (const std::string& warning : result->warnings) {
      if (++count > kMostShown) continue;
      report(fmt::format("warning: {}: {}", model.tensors()[result->tensor].name, warning));
    }
  }
  if (count > kMostShown) {
    report(formatCount(count - kMostShown, "more warning") + "; --json lists them all");
  }
}

void reportIdleRules(const PreparedModel& model, const Recipe& recipe) {
  const std::vector<RuleUse> uses = useOfRules(recipe, model);
  for (std::size_t i = 0; i < uses.size(); ++i) {
    if (uses[i].decided > 0) continue;
    report("warning: the rule " + recipe.rules[i].match + " applies to no tensor");
  }
}

}  // namespace quantscope::cli
