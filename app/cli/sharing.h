#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "app/cli/options.h"
#include "engine/platform/output_file.h"
#include "engine/report/outcome.h"

namespace quantscope::cli {

// What `analyze`, `compare` and `report` have in common.

/// `other` against the model of `options`. Its notices go to standard error.
ModelPointer comparisonOf(const Options& options, const std::filesystem::path& other);

/// All that `analyze` does with a model, which may be a comparison or a saved analysis.
/// `sweeps` says whether the file of -o gets a sweep.
void showAnalysis(const Options& options, const ModelPointer& model, bool sweeps);

/// The saved analysis that -o asks for, if it does. It is made first, so that a path that cannot be
/// written shows before the work.
class AnalysisFile {
 public:
  AnalysisFile(const Options& options, const PreparedModel& model);

  void write(Quantizer& quantizer, const ModelPointer& model, const Outcome& outcome,
             const Recipe& recipe, bool sweeps);

 private:
  const Options& options_;
  std::optional<OutputFile> file_;
};

/// Lists the tensors that a comparison leaves out, if `model` is one and there are any.
void printUnmatched(const PreparedModel& model);

/// Says that a file is written, and its size.
void announceFile(const std::filesystem::path& path);

}  // namespace quantscope::cli
