#include "engine/report/tables.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/analysis/metrics.h"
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

std::string barCell(std::string_view text, double fill) {
  return fmt::format(R"(<td class="n bar" style="--size:{:.0f}%">{}</td>)",
                     100 * std::clamp(fill, 0.0, 1.0), text);
}

/// A share has a bar behind it, and so has the SQNR, which is full at `highestDb`.
std::string metricCell(const Metric& metric, const TensorResult& result, const Totals& totals,
                       double highestDb) {
  if (const std::optional<double> share = metric.shareOf(result, totals)) {
    return barCell(metric.formatWithShare(result, totals), *share);
  }
  const std::optional<double> value = metric.ofTensor(result);
  if (&metric != &sqnrMetric() || !value || !std::isfinite(*value))
    return numberCell(metric.format(value));
  return barCell(metric.format(value), *value / highestDb);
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

void writeTensorTable(const Outcome& outcome, const TextSink& sink) {
  double highest = 1;
  for (const ResultPointer& result : outcome.results) {
    highest = std::max(highest, result->statistics.sqnrDb().value_or(0));
  }
  std::vector<const Metric*> metrics = metricsIn(Metric::kTables);
  std::erase_if(metrics, [&](const Metric* metric) { return !metric->isAmong(outcome.results); });
  std::string headings = R"(<th>Tensor</th><th class="n">Shape</th><th>Scheme</th>)"
                         R"(<th class="n">Bits</th><th class="n">Size</th>)";
  for (const Metric* metric : metrics) {
    headings +=
        fmt::format(R"(<th class="n" title="{}">{}</th>)", escaped(metric->help), metric->title);
  }
  sink(start(headings + "<th>Note</th>"));
  for (const ResultPointer& result : outcome.results) {
    const TensorInfo& tensor = outcome.model.tensors()[result->tensor];
    const OptionalScheme& scheme = result->assignment.scheme;
    std::string row = fmt::format(R"(<tr id="{}"{}><td>{}</td>)", anchorOf(result->tensor),
                                  scheme ? "" : R"( class="kept")", escaped(tensor.name));
    row += numberCell(formatShape(tensor.sourceShape()));
    row += fmt::format(R"(<td class="w">{}</td>)", escaped(shortName(scheme)));
    row += numberCell(fmt::format("{:.2f}", result->bitsPerWeight));
    row += numberCell(formatBytes(result->assignment.bytes));
    for (const Metric* metric : metrics)
      row += metricCell(*metric, *result, outcome.totals, highest);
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
