#include "engine/report/csv.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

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

std::string relativeCell(const std::optional<ErrorSums>& sums) {
  return csvNumber(sums ? sums->relative() : std::nullopt);
}

using Cells = std::vector<std::pair<std::string_view, std::string>>;

Cells cellsOf(const TensorInfo& tensor, const TensorResult& result) {
  const Assignment& assignment = result.assignment;
  const Statistics& statistics = result.statistics;
  const auto measured = [&](std::optional<double> value) {
    return assignment.scheme ? csvNumber(value) : "";
  };
  return {
      {"name", textCell(tensor.name)},
      {"dtype", textCell(tensor.typeName)},
      {"shape", fmt::format("{}", fmt::join(tensor.sourceShape(), "x"))},
      {"weights", std::to_string(tensor.elements())},
      {"scheme", textCell(toString(assignment.scheme))},
      {"original_bytes", std::to_string(tensor.storedBytes)},
      {"bytes", std::to_string(assignment.bytes)},
      {"bits_per_weight", csvNumber(result.bitsPerWeight)},
      {"mse", measured(statistics.mse())},
      {"sqnr_db", measured(statistics.sqnrDb())},
      {"max_abs_error", measured(statistics.maxError)},
      {"abs_error_p99", measured(statistics.errorPercentile(0.99))},
      {"cosine_similarity", measured(statistics.cosineSimilarity())},
      {"weighted_error", relativeCell(result.weighted)},
      {"output_error", relativeCell(result.output)},
      {"non_finite", std::to_string(result.profile ? result.profile->nonFinite : 0)},
      {"fallback_from", assignment.fallbackFrom ? textCell(toString(assignment.fallbackFrom)) : ""},
      {"reason", textCell(assignment.reason)},
      {"warnings", textCell(fmt::format("{}", fmt::join(result.warnings, " ")))}};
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
  writeLine(cellsOf({}, {}), true);
  for (const ResultPointer& result : outcome.results) {
    writeLine(cellsOf(outcome.model.tensors()[result->tensor], *result), false);
  }
}

}  // namespace quantscope
