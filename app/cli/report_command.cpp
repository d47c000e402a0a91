#include "engine/platform/output_file.h"
#include "engine/report/report.h"

#include "app/cli/commands.h"
#include "app/cli/progress_bar.h"
#include "app/cli/sharing.h"
#include "app/cli/summary.h"
#include "engine/analysis/alignment.h"
#include "engine/export/model_files.h"
#include "engine/report/csv.h"
#include "engine/report/results_json.h"
#include "engine/saved/saved_analysis.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

struct ReportRequest {
  std::filesystem::path other;
  bool sweep = false;
};

ModelPointer subjectOf(const ReportRequest& request, const Options& options) {
  if (request.other.empty()) return modelOf(options);
  if (options.scheme || !options.recipe.empty() || options.all || request.sweep ||
      !options.preparation.target.empty()) {
    throw UsageError(
        "--compare reports on a file as it is, so it takes no scheme, recipe, target "
        "or sweep");
  }
  return comparisonOf(options, request.other);
}

void runReport(const ReportRequest& request, const Options& options) {
  const std::filesystem::path& path = options.output.path;
  const std::string extension = lowerCased(path.extension().string());
  if (extension != ".html" && extension != ".htm" && extension != ".csv" && extension != ".json") {
    throw UsageError("end the report's name in .html, or in .csv or .json for the table alone");
  }
  const ModelPointer subject = subjectOf(request, options);
  const Recipe recipe = recipeOf(options, *subject);
  const ModelPointer model = alignedFor(subject, recipe);
  reportIdleRules(*model, recipe);
  protectRecipe(options.recipe, recipe, path, "report");
  OutputFile file(path, options.output.replace, protectedFilesOf(*model));

  Quantizer quantizer(options.device);
  const std::vector<ResultPointer> results =
      withProgress("Analysing", [&](Task& task) { return quantizer.analyze(model, recipe, task); });
  const Totals totals = totalsOf(*model, results);
  const Outcome outcome{*model, quantizer.device(), results, totals};
  withProgress("Reporting", [&](Task& task) {
    writeText(file, [&](const TextSink& sink) {
      if (extension == ".csv") return writeResultsCsv(outcome, sink);
      if (extension == ".json") return writeSharedJson(outcome, sink);
      const bool sweeps = request.sweep || model->fixed;
      const auto sweep = sweeps ? sweepToSave(quantizer, model, recipe, task) : nullptr;
      writeReport(outcome, recipe, sweep.get(), task, sink);
    });
  });
  saveRecipeInUse(options, *model, recipe);

  if (options.json) return printOutcomeJson(outcome, options);
  printSummary(outcome);
  announceFile(path);
  reportWarnings(*model, results);
}

}  // namespace

void declareReport(Declarer& declarer) {
  const auto request = std::make_shared<ReportRequest>();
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
  declarer.takeDevice();
}

}  // namespace quantscope::cli
