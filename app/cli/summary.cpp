#include "app/cli/summary.h"

#include <fmt/core.h>

#include <map>
#include <set>

#include "app/cli/console.h"
#include "app/cli/table.h"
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

std::string describeModel(const Model& model) {
  const Catalogue& catalogue = model.catalogue();
  if (!catalogue.synthetic) return catalogue.path.string();
  return "built-in sample: synthetic random weights, not a trained model";
}

std::string formatSqnr(std::optional<double> decibels) {
  return decibels ? fmt::format("{:.2f}", *decibels) : "exact";
}

void printSummary(const Outcome& outcome) {
  const Totals& totals = outcome.totals;
  const Statistics& statistics = totals.statistics;
  Table table({{}, {}});
  table.add({"Model", describeModel(outcome.model)});
  table.add({"Device", outcome.device.name});
  if (!outcome.device.whyCpu.empty()) table.add({"Why CPU", outcome.device.whyCpu});
  table.add({"Quantized",
             fmt::format("{} of {}, {} of {} weights",
                         formatCount(static_cast<std::int64_t>(totals.quantizedTensors)),
                         formatCount(std::ssize(outcome.results), "tensor"),
                         formatRoughCount(statistics.count), formatRoughCount(totals.weights))});
  if (totals.fallbackTensors > 0) table.add({"Fall-backs", describeFallbacks(outcome)});
  table.add(
      {"Size", fmt::format("{} → {}, {:.2f} bits per weight", formatBytes(totals.originalBytes),
                           formatBytes(totals.bytes), totals.bitsPerWeight)});
  if (totals.quantizedTensors > 0 && statistics.sqnrDb()) {
    table.add({"SQNR", formatSqnr(statistics.sqnrDb()) + " dB over the quantized tensors"});
    table.add({"Max error", fmt::format("{:.4g} in {}", statistics.maxError,
                                        outcome.model.tensors()[totals.maxErrorTensor].name)});
  } else if (totals.quantizedTensors > 0) {
    table.add({"SQNR", "no error"});
  }
  table.print();
}

void reportWarnings(const Model& model, std::span<const ResultPointer> results) {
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

void reportIdleRules(const Model& model, const Recipe& recipe) {
  std::set<const Recipe::Rule*> used;
  for (const TensorInfo& tensor : model.tensors()) used.insert(recipe.ruleFor(tensor.name));
  for (const Recipe::Rule& rule : recipe.rules) {
    if (!used.contains(&rule)) report("warning: the rule " + rule.match + " applies to no tensor");
  }
}

}  // namespace quantscope::cli
