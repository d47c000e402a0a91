#include "app/cli/sharing.h"

#include <fmt/core.h>

#include "app/cli/console.h"
#include "app/cli/rounding.h"
#include "app/cli/summary.h"
#include "engine/text.h"

namespace quantscope::cli {

AnalysisResult analyzeAndSave(const Options& options, const Prepared& prepared,
                              ReportRequest::Format format, bool sweeps) {
  const bool saves = !options.output.path.empty();
  const bool isReport = format != ReportRequest::Format::SavedAnalysis;
  if (saves)
    createOutput(inputsOf(options, prepared), options.output, isReport ? "report" : "analysis");
  reportIdleRules(*prepared.model, prepared.recipe);
  Quantizer quantizer(options.device);
  const std::optional<RefineResult> refined = refineIfAsked(options, prepared, quantizer);
  AnalysisResult analysis = refined ? refined->analysis
                                    : withProgress("Analysing", quantizer,
                                                   AnalyzeRequest{prepared.model, prepared.recipe});
  if (saves) {
    withProgress(isReport ? "Reporting"
                 : sweeps ? "Sweeping"
                          : "Saving",
                 quantizer,
                 ReportRequest{analysis, options.recipe, options.output, format, sweeps});
  }
  saveRecipeInUse(options, prepared);
  return analysis;
}

void announceFile(const std::filesystem::path& path) {
  print(fmt::format("\nWrote {} ({})\n", printable(path.string()),
                    formatBytes(static_cast<std::int64_t>(file_size(path)))));
}

}  // namespace quantscope::cli
