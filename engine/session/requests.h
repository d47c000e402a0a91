#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "engine/export/export.h"
#include "engine/planner/planner.h"
#include "engine/platform/output_file.h"
#include "engine/report/outcome.h"
#include "engine/session/setting.h"

/// A request is its inputs, and a call that gives its result. The command line calls it at once,
/// and the window gives it to the Scheduler. Those that come before any measuring are in setting.h.
namespace quantscope {

struct AnalysisResult {
  ModelPointer model;  ///< Aligned for the recipe.
  Recipe recipe;
  DeviceInfo device;
  std::vector<ResultPointer> results;
  Totals totals;

  Outcome outcome() const { return {*model, device, results, totals}; }
};

struct AnalyzeRequest {
  ModelPointer model;
  Recipe recipe;
  Quantizer::FocusSource focus;
  Accuracy accuracy = Accuracy::Exact;
  Quantizer::ResultSink estimates;  ///< As for Quantizer::analyze.
  AnalysisResult operator()(Quantizer& quantizer, Task& task,
                            const Quantizer::ResultSink& partial = {}) const;
};

/// What it measures is kept on disk, so that it is quick the next time. See cost_store.h.
struct MeasureCandidatesRequest {
  using Sink = std::function<void(std::shared_ptr<const Planner>)>;

  ModelPointer model;
  Constraints constraints;
  Planner::Presets presets = Planner::Presets::Skip;
  FeedbackShares shares;  ///< For an export that will be refined. See ExpectedSharesRequest.

  /// Meanwhile `estimates` sees planners that rest on ever larger samples, if the work is long.
  std::shared_ptr<const Planner> operator()(Quantizer& quantizer, Task& task,
                                            const Sink& estimates = {}) const;

  /// The first of those, unless all is known already. Null for a model that needs none.
  std::shared_ptr<const Planner> firstLook(Quantizer& quantizer, Task& task) const;
};

/// Why no plan can meet this kind of budget, or nothing.
std::string budgetRefusal(const PreparedModel& model, const Budget& budget);

/// The plan is checked against the exact size of its export. A refused budget is a BudgetError.
struct PlanRequest {
  std::shared_ptr<const Planner> planner;
  Budget budget;
  CheckedPlan operator()(Quantizer& quantizer, Task& task) const;
};

/// What an output is made from.
struct RequestInputs {
  ModelPointer model;  ///< May be null.
  Recipe recipe;
  std::filesystem::path recipeFile;  ///< May be empty.
};

/// What no output may replace: the files and calibration of the model, and the file and codebooks
/// of the recipe. `work` names the output in a refusal, as "export".
ProtectedFiles protectedFilesOf(const RequestInputs& inputs, const std::string& work);

/// A file that spares those. One that is dropped at once shows a bad path before the work.
OutputFile createOutput(const RequestInputs& inputs, const Destination& destination,
                        const std::string& work);

struct ExportRequest {
  RequestInputs inputs;
  Destination destination;
  bool dryRun = false;  ///< It then needs no path, and does not look at what lies there.
  std::optional<RunnerOptions> trial = RunnerOptions();  ///< Nothing to write a folder untried.
  ExportPlan operator()(Quantizer& quantizer, Task& task) const;

  /// Throws the FileError with which writing would refuse the destination.
  void checkDestination() const;
};

/// Saves a finished analysis, and gives the file's path.
struct ReportRequest {
  enum class Format { Csv, Json, Html, SavedAnalysis };

  AnalysisResult analysis;
  std::filesystem::path recipeFile;
  Destination destination;
  Format format = Format::Html;
  bool sweeps = false;  ///< For the last two formats. A page shows a saved sweep in any case.
  std::filesystem::path operator()(Quantizer& quantizer, Task& task) const;
};

/// Gives the setting that it has saved.
struct SaveRecipeRequest {
  Setting setting;
  RequestInputs inputs;
  Destination destination;
  Setting operator()(Task& task) const;
};

}  // namespace quantscope
