#include "app/cli/commands.h"
#include "app/cli/sharing.h"
#include "app/cli/summary.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

struct ReportOptions {
  std::filesystem::path other;
  bool sweep = false;
};

Prepared subjectOf(const ReportOptions& request, const Options& options) {
  if (request.other.empty()) return settingOf(options);
  if (options.scheme || !options.recipe.empty() || options.all || request.sweep ||
      !options.preparation.target.empty()) {
    throw UsageError(
        "--compare reports on a file as it is, so it takes no scheme, recipe, target "
        "or sweep");
  }
  return comparisonOf(options, request.other);
}

ReportRequest::Format reportFormatOf(const std::filesystem::path& path) {
  const std::string extension = lowerCased(path.extension().string());
  if (extension == ".html" || extension == ".htm") return ReportRequest::Format::Html;
  if (extension == ".csv") return ReportRequest::Format::Csv;
  if (extension == ".json") return ReportRequest::Format::Json;
  throw UsageError("end the report's name in .html, or in .csv or .json for the table alone");
}

void runReport(const ReportOptions& request, const Options& options) {
  const ReportRequest::Format format = reportFormatOf(options.output.path);
  const AnalysisResult analysis =
      analyzeAndSave(options, subjectOf(request, options), format, request.sweep);
  const Outcome outcome = analysis.outcome();
  if (options.json) return printOutcomeJson(outcome, options);
  printSummary(outcome);
  announceFile(options.output.path);
  reportWarnings(outcome.model, outcome.results);
}

}  // namespace

void declareReport(Declarer& declarer) {
  const auto request = std::make_shared<ReportOptions>();
  declarer.begin("report", [request](const Options& options) { runReport(*request, options); },
                 "Write one web page with the findings, plots and table",
                 {"model-folder --recipe Q4_K_M -o report.html", "analysis.h5 -o report.html",
                  "model-folder --compare model-Q4_K_M.gguf -o report.html",
                  "model.safetensors --scheme nf4 -o table.csv"});
  declarer.takeModel("MODEL");
  declarer.takeOutput("The page to write, as FILE.html; or the table as FILE.csv or FILE.json",
                      true);
  declarer.takeOption("--compare", "OTHER",
                      "Report on this quantized file, with MODEL as its original",
                      [request](const std::string& path) { request->other = path; });
  declarer.takeFlag("--sweep", "Also plot error against size for all schemes, which takes longer",
                    [request] { request->sweep = true; });
  declarer.takeRecipe();
  declarer.takeTarget();
  declarer.takeCalibration();
  declarer.takeRounding();
  declarer.takeTrust();
  declarer.takeDevice();
}

}  // namespace quantscope::cli
