#include "app/cli/sharing.h"

#include <fmt/core.h>

#include "app/cli/console.h"
#include "app/cli/summary.h"
#include "app/cli/table.h"
#include "engine/analysis/fixed_results.h"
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
  AnalysisResult analysis =
      withProgress("Analysing", quantizer, AnalyzeRequest{prepared.model, prepared.recipe});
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

void printUnmatched(const PreparedModel& model) {
  const auto& fixed = model.fixed;
  if (!fixed || fixed->unmatched.empty()) return;
  Table table({{"Unmatched tensor"}, {"File"}, {"Shape", Table::Align::Right}, {"Reason"}});
  for (const Unmatched& tensor : fixed->unmatched) {
    table.add({tensor.name, tensor.inOriginal ? "original" : "other", formatShape(tensor.shape),
               tensor.reason});
  }
  table.print();
  print("\n");
}

void announceFile(const std::filesystem::path& path) {
  print(fmt::format("\nWrote {} ({})\n", printable(path.string()),
                    formatBytes(static_cast<std::int64_t>(file_size(path)))));
}

}  // namespace quantscope::cli
