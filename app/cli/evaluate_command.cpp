#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/option_values.h"
#include "app/cli/rounding.h"
#include "app/cli/scoring.h"
#include "app/cli/summary.h"
#include "app/cli/table.h"
#include "engine/kv/cache_size.h"
#include "engine/report/json_document.h"
#include "engine/report/quality_json.h"
#include "engine/report/results_json.h"
#include "engine/session/evaluate_request.h"
#include "engine/session/graph_request.h"

namespace quantscope::cli {
namespace {

struct EvaluateOptions {
  std::shared_ptr<ScoredInput> input;
  std::filesystem::path other;
};

void printGraphJson(const GraphEvaluation& result) {
  using json_document::orNull;
  json_document::Json graph{{"samples", result.samples}, {"outputs", json_document::Json::array()}};
  for (const GraphOutputError& output : result.outputs) {
    graph["outputs"].push_back({{"name", output.name},
                                {"relative_error", orNull(output.relative)},
                                {"cosine", orNull(output.cosine)},
                                {"max_abs_error", orNull(output.largest)},
                                {"note", orNull(output.note)}});
  }
  writeResultsJson(result.analysis.outcome(), false, {{"graph", graph}}, print);
}

void printGraphOutputs(const GraphEvaluation& result) {
  const auto text = [](std::optional<double> figure, int digits) {
    return figure ? fmt::format("{:.{}g}", *figure, digits) : "";
  };
  Table table({{"Output"},
               {"Relative error", kRight},
               {"Cosine", kRight},
               {"Largest error", kRight},
               {"Note"}});
  for (const GraphOutputError& output : result.outputs) {
    table.add({output.name, text(output.relative, 3), text(output.cosine, 6),
               text(output.largest, 3), output.note});
  }
  table.print();
  print("\n");
  printSummary(result.analysis.outcome(), {{"Scored", formatCount(result.samples, "sample") +
                                                          ", in ONNX Runtime on the CPU"}});
  reportWarnings(*result.analysis.model, result.analysis.results);
}

void evaluateGraph(const Prepared& prepared, const Options& options) {
  if (options.feedback.value_or(options.effort == Effort::High))
    throw UsageError("there can be no error feedback in an ONNX model");
  if (options.scored.empty()) {
    throw FileError(prepared.model->catalogue().subject(),
                    "is an ONNX model, which runs on your own samples; give a .npz file with an "
                    "array for each of its inputs as --inputs");
  }
  Quantizer quantizer(options.device);
  const GraphEvaluation result = withProgress(
      "Running", quantizer, EvaluateGraphRequest{prepared.model, prepared.recipe, options.scored});
  (options.json ? printGraphJson : printGraphOutputs)(result);
  saveRecipeInUse(options, prepared);
}

void runEvaluate(const EvaluateOptions& request, Options options) {
  const ScoredInput input = settled(*request.input, options);
  const Prepared prepared =
      request.other.empty() ? settingOf(options) : comparisonOf(options, request.other);
  options.device.storesSearches = true;  // Each pass reads the packed bytes.
  if (isOnnxGraph(*prepared.model)) return evaluateGraph(prepared, options);
  Quantizer quantizer(options.device);
  const auto runner = std::make_shared<Runner>(options.runner);
  const auto refined = refineIfAsked(options, prepared, quantizer, input, runner);
  const auto [analysis, evaluation] =
      refined && refined->evaluation()
          ? EvaluationResult{refined->analysis, *refined->evaluation()}
          : withProgress("Running", quantizer,
                         EvaluateRequest{runner, prepared.model, prepared.recipe, input});

  for (const std::string& notice : evaluation.notices) report("note: " + notice);
  const std::int64_t chunk = input.context > 0 ? input.context : 512;
  if (evaluation.network.reads == "text" && evaluation.run + chunk <= request.input->tokens) {
    report(fmt::format("note: {} ends before {}, so {} were run", input.name().string(),
                       formatCount(input.tokens, "token"), formatCount(evaluation.run)));
  }
  if (options.json) {
    writeResultsJson(analysis.outcome(), false, {{"quality", qualityJson(evaluation)}}, print);
  } else {
    printSummary(analysis.outcome(), qualityLines(evaluation, input));
    reportWarnings(*analysis.model, analysis.results);
  }
  saveRecipeInUse(options, prepared);
}

}  // namespace

void declareEvaluate(Declarer& declarer) {
  const auto request = std::make_shared<EvaluateOptions>();
  declarer.begin("evaluate", [request](const Options& options) { runEvaluate(*request, options); },
                 "Run the model, and show how far quantizing moves its outputs",
                 {"model-folder --scheme int4:search",
                  "model-folder --recipe Q4_K_M --text book.txt --tokens 8192",
                  "model-folder --other model-Q4_K_M.gguf --json",
                  "classifier-folder --scheme int4 --inputs photos",
                  "model.onnx --target onnx --scheme int4 --inputs samples.npz"});
  declarer.takeModel("MODEL");
  declarer.takeRecipe();
  declarer.takeTarget();
  declarer.takeCalibration();
  declarer.takeRounding();
  declarer.takeOption("--other", "FILE", "Take the quantized weights from this file or folder",
                      [request](const std::string& path) { request->other = path; });
  for (const char* option : {"--scheme", "--recipe", "--save-recipe", "--target", "--all"}) {
    declarer.excludes("--other", option);
  }
  request->input = takeScoredInput(declarer);
  declarer.takeOption(
      "--kv-type", "TYPE", "Round the keys and values too, as a KV cache of this type does",
      [request](const std::string& text) { request->input->kvType = kvTypeNamed(text).name; });
  declarer.suggest("--kv-type", namesOfRows(kvTypes()));
  declarer.takeTrust();
  declarer.takeDevice();
}

}  // namespace quantscope::cli
