#include "engine/report/csv.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/analysis/metrics.h"
#include "engine/text.h"

namespace quantscope {
namespace {

bool startsFormula(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \""), text.size()));
  // East Asian versions of Excel take the full-width signs too.
  constexpr std::string_view kSigns[] = {"=", "+", "-", "@", "＝", "＋", "－", "＠"};
  return std::ranges::any_of(kSigns, [&](std::string_view sign) { return text.starts_with(sign); });
}

std::string textCell(std::string_view text) {
  std::string safe = spreadsheetText(text);
  if (safe.find_first_of(",;\"") == std::string::npos) return safe;
  std::string quoted = "\"";
  for (const char c : safe) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string csvNumber(std::optional<double> value) {
  return value && std::isfinite(*value) ? fmt::format("{}", *value) : "";
}

using Cells = std::vector<std::pair<std::string, std::string>>;

Cells cellsOf(const TensorInfo& tensor, const TensorResult& result, const Totals& totals) {
  const Assignment& assignment = result.assignment;
  Cells cells{{"name", textCell(tensor.name)},
              {"dtype", textCell(tensor.typeName)},
              {"shape", fmt::format("{}", fmt::join(tensor.sourceShape(), "x"))},
              {"weights", std::to_string(tensor.elements())},
              {"scheme", textCell(toString(assignment.scheme))},
              {"original_bytes", std::to_string(tensor.storedBytes)},
              {"bytes", std::to_string(assignment.bytes)},
              {"bits_per_weight", csvNumber(result.bitsPerWeight)}};
  for (const Metric* metric : metricsIn(Metric::kCsv)) {
    if (!metric->addsUp) cells.emplace_back(metric->key, csvNumber(metric->ofTensor(result)));
  }
  cells.emplace_back("non_finite", std::to_string(result.profile ? result.profile->nonFinite : 0));
  cells.emplace_back("fallback_from",
                     assignment.fallbackFrom ? textCell(toString(assignment.fallbackFrom)) : "");
  cells.emplace_back("reason", textCell(assignment.reason));
  std::vector<std::string> warnings = result.warnings;
  if (result.sampled) warnings.emplace_back("The errors are estimated from a sample of tiles.");
  cells.emplace_back("warnings", textCell(fmt::format("{}", fmt::join(warnings, " "))));
  for (const Metric* metric : metricsIn(Metric::kCsv)) {
    if (!metric->addsUp) continue;
    cells.emplace_back(metric->key, csvNumber(metric->ofTensor(result)));
    cells.emplace_back(metric->key + "_share", csvNumber(metric->shareOf(result, totals)));
  }
  return cells;
}

}  // namespace

std::string spreadsheetText(std::string_view text) {
  const std::string shown = printable(text);
  std::string safe;
  for (std::size_t i = 0; i < shown.size(); ++i) {
    // Where the comma is the decimal sign, a spreadsheet starts a cell after each semicolon.
    const bool startsCell = i == 0 || shown[i - 1] == ';';
    if (startsCell && startsFormula(std::string_view(shown).substr(i))) safe += '\'';
    safe += shown[i];
  }
  return safe;
}

void writeResultsCsv(const Outcome& outcome, const TextSink& sink) {
  const auto writeLine = [&](const Cells& cells, bool headings) {
    std::string line;
    for (const auto& [heading, cell] : cells) line.append(headings ? heading : cell) += ',';
    line.back() = '\n';
    sink(line);
  };
  writeLine(cellsOf({}, {}, {}), true);
  for (const ResultPointer& result : outcome.results) {
    writeLine(cellsOf(outcome.model.tensors()[result->tensor], *result, outcome.totals), false);
  }
}

}  // namespace quantscope
