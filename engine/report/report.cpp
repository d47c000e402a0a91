#include "engine/report/report.h"

#include <fmt/core.h>

#include "engine/analysis/meters/measure.h"
#include "engine/analysis/metrics.h"
#include "engine/inspect/findings.h"
#include "engine/report/markup.h"
#include "engine/report/plots.h"
#include "engine/report/style.h"
#include "engine/report/tables.h"
#include "engine/text.h"

namespace quantscope {
namespace {

using namespace html;

bool isComparison(const PreparedModel& model) { return model.fixed && !model.fixed->other.empty(); }

/// It names files without their folders, as the page is made to be passed on.
std::string subtitleOf(const Outcome& outcome, const Recipe& recipe) {
  const Catalogue& catalogue = outcome.model.catalogue();
  const Preparation& preparation = outcome.model.preparation;
  std::string text = "A quantized file against its original";
  if (!isComparison(outcome.model)) {
    text = "Quantized with " + shortName(recipe.defaultScheme);
    if (!recipe.rules.empty()) text += " and " + formatCount(std::ssize(recipe.rules), "rule");
  }
  if (!preparation.target.empty()) text += " · as " + preparation.target + " stores it";
  for (const std::filesystem::path& file : preparation.files()) {
    text += " · calibrated with " + file.filename().string();
  }
  if (catalogue.synthetic) text += " · synthetic random weights, not a trained model";
  return text + " · computed on " + deviceOf(outcome).name;
}

std::string headOf(const Outcome& outcome, const Recipe& recipe) {
  const Catalogue& catalogue = outcome.model.catalogue();
  std::string out =
      fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0} · Quantscope</title>
<style>{1}</style>
</head>
<body>
<h1>{0}</h1>
<p class="muted">{2}</p>
)",
                  escaped(catalogue.title), kStyle, escaped(subtitleOf(outcome, recipe)));
  std::vector<std::string> notices = sharedNotices(outcome.model);
  if (outcome.totals.sampledTensors > 0) notices.push_back(describeEstimates(outcome.totals));
  for (const std::string& notice : notices) {
    out += fmt::format("<p class=\"muted\">Note: {}</p>\n", escaped(notice));
  }
  return out;
}

std::string figuresOf(const Outcome& outcome) {
  const Totals& totals = outcome.totals;
  std::string out = R"(<dl class="figures">)";
  const auto add = [&](std::string_view caption, std::string_view value, std::string_view detail) {
    out += fmt::format(R"(<div class="card"><dt>{}</dt><dd>{}<small>{}</small></dd></div>)",
                       caption, escaped(value), escaped(detail));
  };
  add("Size", formatBytes(totals.bytes), "from " + formatBytes(totals.originalBytes));
  add("Bits per weight", fmt::format("{:.2f}", totals.bitsPerWeight),
      "over " + formatRoughCount(totals.weights) + " weights");
  add("Quantized",
      fmt::format("{} of {}", formatCount(static_cast<std::int64_t>(totals.quantizedTensors)),
                  formatCount(std::ssize(outcome.results))),
      totals.fallbackTensors == 0
          ? "tensors"
          : "tensors, with " +
                formatCount(static_cast<std::int64_t>(totals.fallbackTensors), "fall-back"));
  for (const Metric* metric : metricsIn(Metric::kTables)) {
    const std::optional<double> total = metric->ofTotal(totals);
    if (total) add(metric->title, metric->format(total), detailOfTotal(*metric, outcome));
  }
  return out + "</dl>\n";
}

std::string findingsSection(const Outcome& outcome, Task& task) {
  const std::vector<Finding> findings = findingsOf(outcome.model, outcome.results, task);
  if (findings.empty()) return {};
  std::string out = "<h2>Findings</h2>\n<ol class=\"card\">\n";
  for (const Finding& finding : findings) {
    const std::int64_t alike = std::ssize(finding.alike);
    out += fmt::format(
        R"(<li><b{}>{}</b> · <a href="#{}">{}</a>{}<br><span class="muted">{}</span></li>)"
        "\n",
        finding.isSevere() ? R"( class="warning")" : "", escaped(finding.title),
        anchorOf(finding.tensor), escaped(outcome.model.tensors()[finding.tensor].name),
        alike == 0 ? "" : " and " + formatCount(alike, "other tensor"),
        escaped(finding.explanation));
  }
  return out + "</ol>\n";
}

std::string footerOf(const Totals& totals) {
  return fmt::format(
      "<footer><p>SQNR is {} Sizes count codes, scales and padding, but no file headers. {}</p>"
      "<p>Made with Quantscope.</p></footer>\n</body>\n</html>\n",
      sqnrMetric().help, escaped(describe(measureOf(totals))));
}

}  // namespace

void writeReport(const Outcome& outcome, const Recipe& recipe, const Sweep* sweep, Task& task,
                 const TextSink& sink) {
  sink(headOf(outcome, recipe));
  sink(figuresOf(outcome));
  sink(findingsSection(outcome, task));

  const std::string plots =
      sqnrFigure(outcome) + mapFigure(outcome) + histogramFigures(outcome) +
      (sweep ? divergenceSweepFigure(outcome, *sweep) + sweepFigure(outcome, *sweep) : "");
  if (!plots.empty()) sink("<h2>Plots</h2>\n<div class=\"plots\">\n" + plots + "</div>\n");
  if (outcome.model.fixed && !outcome.model.fixed->unmatched.empty()) {
    sink("<h2>Unmatched tensors</h2>\n");
    writeUnmatchedTable(outcome.model.fixed->unmatched, sink);
  }
  sink("<h2>Tensors</h2>\n");
  writeTensorTable(outcome, sink);
  if (!recipe.rules.empty() && !isComparison(outcome.model)) {
    sink("<h2>Recipe</h2>\n");
    writeRecipeTable(recipe, sink);
  }
  sink(footerOf(outcome.totals));
  task.advance(0);
}

}  // namespace quantscope
