#include "engine/report/tables.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/report/markup.h"
#include "engine/text.h"

namespace quantscope::html {
namespace {

constexpr std::string_view kEnd = "</tbody></table></div>\n";

std::string start(std::string_view headings) {
  return fmt::format("<div class=\"card rows\"><table><thead><tr>{}</tr></thead><tbody>\n",
                     headings);
}

std::string numberCell(std::string_view text) {
  return fmt::format(R"(<td class="n">{}</td>)", text);
}

std::string sqnrCell(const TensorResult& result, double highest) {
  if (!result.assignment.scheme) return "<td></td>";
  const std::optional<double> sqnr = result.statistics.sqnrDb();
  if (!sqnr) return numberCell("exact");
  return fmt::format(R"(<td class="n bar" style="--size:{:.0f}%">{:.2f}</td>)",
                     100 * std::clamp(*sqnr / highest, 0.0, 1.0), *sqnr);
}

std::string noteCell(const TensorResult& result) {
  const Assignment& assignment = result.assignment;
  std::string note = escaped(assignment.reason);
  if (assignment.fallbackFrom) {
    note = fmt::format("instead of {}: {}", escaped(shortName(assignment.fallbackFrom)), note);
  }
  for (const std::string& warning : result.warnings) {
    note += fmt::format(R"( <span class="warning">{}</span>)", escaped(warning));
  }
  return "<td>" + note + "</td>";
}

}  // namespace

std::string relativeText(const std::optional<ErrorSums>& sums) {
  const std::optional<double> relative = sums ? sums->relative() : std::nullopt;
  return relative ? number(100 * *relative) + "%" : "";
}

void writeTensorTable(const Outcome& outcome, const TextSink& sink) {
  const Totals& totals = outcome.totals;
  double highest = 1;
  for (const ResultPointer& result : outcome.results) {
    highest = std::max(highest, result->statistics.sqnrDb().value_or(0));
  }
  sink(start(fmt::format(
      R"(<th>Tensor</th><th class="n">Shape</th><th>Scheme</th><th class="n">Bits</th>)"
      R"(<th class="n">Size</th><th class="n">SQNR (dB)</th><th class="n">Max error</th>{}{}<th>Note</th>)",
      totals.weighted ? R"(<th class="n">Weighted error</th>)" : "",
      totals.output ? R"(<th class="n">Output error</th>)" : "")));
  for (const ResultPointer& result : outcome.results) {
    const TensorInfo& tensor = outcome.model.tensors()[result->tensor];
    const OptionalScheme& scheme = result->assignment.scheme;
    std::string row = fmt::format(R"(<tr id="{}"{}><td>{}</td>)", anchorOf(result->tensor),
                                  scheme ? "" : R"( class="kept")", escaped(tensor.name));
    row += numberCell(formatShape(tensor.sourceShape()));
    row += fmt::format(R"(<td class="w">{}</td>)", escaped(shortName(scheme)));
    row += numberCell(fmt::format("{:.2f}", result->bitsPerWeight));
    row += numberCell(formatBytes(result->assignment.bytes));
    row += sqnrCell(*result, highest);
    row += numberCell(scheme ? number(result->statistics.maxError) : "");
    if (totals.weighted) row += numberCell(relativeText(result->weighted));
    if (totals.output) row += numberCell(relativeText(result->output));
    sink(row + noteCell(*result) + "</tr>\n");
  }
  sink(kEnd);
}

void writeUnmatchedTable(std::span<const Unmatched> unmatched, const TextSink& sink) {
  sink(start(R"(<th>Tensor</th><th>File</th><th class="n">Shape</th><th>Reason</th>)"));
  for (const Unmatched& tensor : unmatched) {
    sink(fmt::format("<tr><td>{}</td><td>{}</td>{}<td>{}</td></tr>\n", escaped(tensor.name),
                     tensor.inOriginal ? "original" : "other",
                     numberCell(formatShape(tensor.shape)), escaped(tensor.reason)));
  }
  sink(kEnd);
}

void writeRecipeTable(const Recipe& recipe, const TextSink& sink) {
  sink(start("<th>Tensors that match</th><th>Scheme</th>"));
  const auto addRow = [&](std::string_view match, const OptionalScheme& scheme) {
    sink(fmt::format("<tr><td>{}</td><td>{}</td></tr>\n", escaped(match),
                     escaped(toString(scheme))));
  };
  for (const Recipe::Rule& rule : recipe.rules) addRow(rule.match, rule.scheme);
  addRow(recipe.all ? "all others" : "all other weight matrices", recipe.defaultScheme);
  sink(kEnd);
}

}  // namespace quantscope::html
