#pragma once

#include <filesystem>

#include "app/cli/options.h"

namespace quantscope::cli {

// What `analyze`, `compare` and `report` have in common.

/// Analyses, and writes the files of -o and --save-recipe, if any.
AnalysisResult analyzeAndSave(const Options& options, const Prepared& prepared,
                              ReportRequest::Format format, bool sweeps);

/// All that `analyze` does with a model, which may be a comparison or a saved analysis.
/// `sweeps` says whether the file of -o gets a sweep.
void showAnalysis(const Options& options, const Prepared& prepared, bool sweeps);

/// Says that a file is written, and its size.
void announceFile(const std::filesystem::path& path);

}  // namespace quantscope::cli
