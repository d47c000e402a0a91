#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/rounding.h"
#include "app/cli/scoring.h"
#include "app/cli/summary.h"
#include "engine/report/quality_json.h"
#include "engine/report/results_json.h"
#include "engine/session/evaluate_request.h"

namespace quantscope::cli {
namespace {

struct EvaluateOptions {
  std::shared_ptr<ScoredInput> input;
  std::filesystem::path other;
};

void runEvaluate(const EvaluateOptions& request, Options options) {
  const ScoredInput input = settled(*request.input, options);
  const Prepared prepared =
      request.other.empty() ? settingOf(options) : comparisonOf(options, request.other);
  options.device.storesSearches = true;  // Each pass reads the packed bytes.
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
                  "classifier-folder --scheme int4 --inputs photos"});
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
  declarer.takeTrust();
  declarer.takeDevice();
}

}  // namespace quantscope::cli
