#include "app/cli/sharing.h"

#include <fmt/core.h>

#include "app/cli/console.h"
#include "app/cli/progress_bar.h"
#include "app/cli/table.h"
#include "engine/analysis/fixed_results.h"
#include "engine/compare/compare.h"
#include "engine/export/model_files.h"
#include "engine/saved/saved_analysis.h"
#include "engine/session/open_model.h"
#include "engine/text.h"

namespace quantscope::cli {

ModelPointer comparisonOf(const Options& options, const std::filesystem::path& other) {
  const auto original = openedModelOf(options);
  auto comparison = withProgress("Matching", [&](Task& task) {
    return compareModels(original, openModel(other), options.preparation, task);
  });
  for (const std::string& notice : comparison->notices) report("note: " + notice);
  return comparison;
}

AnalysisFile::AnalysisFile(const Options& options, const PreparedModel& model) : options_(options) {
  const std::filesystem::path& path = options.output.path;
  if (path.empty()) return;
  const std::string extension = lowerCased(path.extension().string());
  if (extension != ".h5" && extension != ".hdf5") {
    throw UsageError(
        "a saved analysis is HDF5; end its name in .h5, or use `report` for a web page, "
        "CSV or JSON");
  }
  file_.emplace(path, options.output.replace, protectedFilesOf(model));
}

void AnalysisFile::write(Quantizer& quantizer, const ModelPointer& model, const Outcome& outcome,
                         const Recipe& recipe, bool sweeps) {
  if (!file_) return;
  withProgress(sweeps ? "Sweeping" : "Saving", [&](Task& task) {
    const auto sweep = sweeps ? sweepToSave(quantizer, model, recipe, task) : nullptr;
    saveAnalysis(outcome, recipe, sweep.get(), *file_, options_.output.path, task);
  });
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
