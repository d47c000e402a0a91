#include "engine/session/requests.h"

#include <algorithm>
#include <utility>

#include "engine/analysis/alignment.h"
#include "engine/export/model_files.h"
#include "engine/recipe/codebook_file.h"
#include "engine/report/csv.h"
#include "engine/report/report.h"
#include "engine/report/results_json.h"
#include "engine/saved/saved_analysis.h"
#include "kernels/families/trellis/trellis.h"

namespace quantscope {
namespace {

/// A scheme keeps its levels but not their file, so that is known by its content.
bool holdsCodebookOf(const Recipe& recipe, const std::filesystem::path& file) {
  const auto holds = [&](const OptionalScheme& scheme) {
    try {
      return scheme && !scheme->codebook.empty() && withCodebook(*scheme, file) == *scheme;
    } catch (const FileError&) {
      return false;
    }
  };
  return holds(recipe.defaultScheme) ||
         std::ranges::any_of(recipe.rules, holds, &Recipe::Rule::scheme);
}

constexpr std::int64_t kFirstSample = std::int64_t{1} << 18;
constexpr std::int64_t kSecondSample = std::int64_t{1} << 22;

/// A few rows cannot hold a trellis, whose preview is a sample anyway.
bool isWorthSampling(const PreparedModel& model, std::int64_t sampleWeights) {
  constexpr std::int64_t kLeastSaving = 8;
  std::int64_t weights = 0;
  for (const TensorInfo& tensor : model.tensors()) weights += tensor.elements();
  return weights >= kLeastSaving * sampleWeights &&
         !isTrellis(usualSchemeOf(targetNamed(model.preparation.target)));
}

std::shared_ptr<const Planner> plannerFrom(std::int64_t sampleWeights,
                                           const MeasureCandidatesRequest& request,
                                           Quantizer& quantizer, Task& task) {
  return std::make_shared<Planner>(quantizer, request.model, request.constraints, task,
                                   request.presets, request.shares,
                                   Measuring{.isCached = true, .sampleWeights = sampleWeights});
}

}  // namespace

AnalysisResult AnalyzeRequest::operator()(Quantizer& quantizer, Task& task,
                                          const Quantizer::ResultSink& partial) const {
  AnalysisResult analysis{alignedFor(model, recipe), recipe};
  analysis.results =
      quantizer.analyze(analysis.model, recipe, task, partial, focus, accuracy, estimates);
  analysis.totals = totalsOf(*analysis.model, analysis.results);
  analysis.device = quantizer.device();
  return analysis;
}

std::shared_ptr<const Planner> MeasureCandidatesRequest::operator()(Quantizer& quantizer,
                                                                    Task& task,
                                                                    const Sink& estimates) const {
  if (auto first = estimates ? firstLook(quantizer, task) : nullptr) {
    if (!first->isEstimate()) return first;
    estimates(first);
    if (isWorthSampling(*model, kSecondSample) && quantizer.device().backend == "cpu") {
      estimates(plannerFrom(kSecondSample, *this, quantizer, task));
    }
  }
  return plannerFrom(0, *this, quantizer, task);
}

std::shared_ptr<const Planner> MeasureCandidatesRequest::firstLook(Quantizer& quantizer,
                                                                   Task& task) const {
  if (!isWorthSampling(*model, kFirstSample)) return nullptr;
  return plannerFrom(kFirstSample, *this, quantizer, task);
}

std::string budgetRefusal(const PreparedModel& model, const Budget& budget) {
  if (budget.bits || budget.divergence || !model.policy || !model.policy->storesDecoded())
    return {};
  return model.preparation.target + " stores decoded values, so no scheme makes its export smaller";
}

CheckedPlan PlanRequest::operator()(Quantizer& quantizer, Task& task) const {
  if (const std::string reason = budgetRefusal(*planner->model(), budget); !reason.empty()) {
    throw BudgetError(reason + "; give the budget in bits");
  }
  if (budget.divergence) throw BudgetError("only a model that is run can be held to a divergence");
  return planner->planChecked(quantizer, budget, task);
}

ProtectedFiles protectedFilesOf(const RequestInputs& inputs, const std::string& work) {
  ProtectedFiles files = inputs.model ? protectedFilesOf(*inputs.model) : ProtectedFiles();
  files.objection = [inputs, work,
                     ofModel = std::move(files.objection)](const std::filesystem::path& path) {
    const std::string remedy = " of this " + work + "; choose another name";
    if (holdsCodebookOf(inputs.recipe, path)) return "is a codebook" + remedy;
    std::error_code ignored;
    if (equivalent(inputs.recipeFile, path, ignored)) return "is the recipe" + remedy;
    return ofModel ? ofModel(path) : std::string();
  };
  return files;
}

OutputFile createOutput(const RequestInputs& inputs, const Destination& destination,
                        const std::string& work) {
  return {destination.path, destination.replace, protectedFilesOf(inputs, work)};
}

ExportPlan ExportRequest::operator()(Quantizer& quantizer, Task& task) const {
  if (dryRun) return planExport(quantizer, inputs.model, inputs.recipe, destination, task);
  requireUnprotected(destination.path, protectedFilesOf(inputs, "export"));
  return exportModel(quantizer, inputs.model, inputs.recipe, destination, task, trial);
}

void ExportRequest::checkDestination() const {
  requireUnprotected(destination.path, protectedFilesOf(inputs, "export"));
  checkOutput(*inputs.model, destination);
}

std::filesystem::path ReportRequest::operator()(Quantizer& quantizer, Task& task) const {
  const ModelPointer& model = analysis.model;
  const Outcome outcome = analysis.outcome();
  const bool isAnalysis = format == Format::SavedAnalysis;
  OutputFile file = createOutput({model, analysis.recipe, recipeFile}, destination,
                                 isAnalysis ? "analysis" : "report");
  const bool hasSweep = isAnalysis ? sweeps : format == Format::Html && (sweeps || model->fixed);
  const auto sweep =
      hasSweep ? sweepToSave(quantizer, model, analysis.recipe, !isAnalysis, task) : nullptr;
  if (isAnalysis) {
    saveAnalysis(outcome, analysis.recipe, sweep.get(), file, destination.path, task);
    return destination.path;
  }
  writeText(file, [&](const TextSink& sink) {
    if (format == Format::Csv) writeResultsCsv(outcome, sink);
    if (format == Format::Json) writeSharedJson(outcome, sink);
    if (format == Format::Html) writeReport(outcome, analysis.recipe, sweep.get(), task, sink);
    task.advance(0);  // The last chance to cancel.
  });
  return destination.path;
}

Setting SaveRecipeRequest::operator()(Task& /*task*/) const {
  saveSetting(setting, destination.path, destination.replace, protectedFilesOf(inputs, "recipe"));
  return setting;
}

}  // namespace quantscope
