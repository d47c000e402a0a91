#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/option_values.h"
#include "app/cli/own_calibration.h"
#include "app/cli/plan_output.h"
#include "app/cli/rounding.h"
#include "app/cli/scoring.h"
#include "app/cli/summary.h"
#include "engine/kv/runtime_types.h"
#include "engine/planner/wording.h"
#include "engine/recipe/recipe_edits.h"
#include "engine/session/evaluate_request.h"
#include "engine/session/fit_request.h"
#include "engine/session/plan_request.h"
#include "engine/session/rival_request.h"
#include "engine/targets/gguf/presets.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

namespace fs = std::filesystem;

/// The options that only `plan` has.
struct PlanOptions {
  Budget budget;
  std::int64_t context = 0;
  const KvType* kvType = nullptr;
  std::int64_t memory = 0;
  fs::path rival;
  fs::path pins;
  bool all = false;
  std::vector<Scheme> candidates;
  ScoredInput input;
  bool runs = true;

  /// Otherwise a model that cannot be run gets a plan all the same.
  bool mustRun() const { return budget.divergence || !input.path.empty(); }
};

std::vector<Scheme> parseCandidates(std::string_view text) {
  std::vector<Scheme> schemes;
  for (const std::string_view name : partsOf(text, ", ")) {
    if (const OptionalScheme scheme = parseChoice(name)) schemes.push_back(*scheme);
  }
  if (schemes.empty()) reject("--candidates", std::string(text), "schemes, as q4_k,q6_k");
  return schemes;
}

void checkUsage(const PlanOptions& request) {
  const Budget& budget = request.budget;
  const std::array given{budget.bits.has_value(), budget.bytes > 0, budget.divergence.has_value(),
                         request.memory > 0, !request.rival.empty()};
  if (std::ranges::count(given, true) != 1) {
    throw UsageError(
        "give one budget: --bits 4.5, --size 4GiB, --max-kl 0.05, --memory 8GiB or --beat FILE");
  }
  if (request.memory > 0 && request.context == 0) throw UsageError("--memory needs --context");
  if (request.kvType && request.context == 0) throw UsageError("--kv-type needs --context");
  if (targetOfPreset(request.pins.string())) {
    throw UsageError("plan takes as --recipe a file of rules to keep, not a preset");
  }
}

Constraints constraintsOf(const PlanOptions& request, const Options& options,
                          const PreparedModel& model) {
  const Recipe& loaded = options.loadedRecipe;
  const Recipe given = withoutPreset(withPresetMarked(loaded, model));
  if (const std::int64_t free = std::ssize(loaded.rules) - std::ssize(given.rules); free > 0) {
    report(fmt::format("note: the plan is not bound by the {} that {} wrote",
                       formatCount(free, "rule"), loaded.preset));
  }
  reportIdleRules(model, given);
  return {.pins = given.rules,
          .all = given.all || request.all,
          .candidates = request.candidates,
          .container = options.preparation.target};
}

void countCache(PlanOptions& request, const PreparedModel& model) {
  if (request.context == 0) return;
  const KvShape shape = kvShapeOf(model);
  for (const std::string& note : shape.notes) report("note: " + note);
  if (const std::string warning = shape.contextWarning(request.context); !warning.empty()) {
    report("warning: " + warning);
  }
  if (!request.kvType) request.kvType = &kvTypes().front();
  const Target* target = targetNamed(model.preparation.target);
  if (target && std::ranges::count(kvTypesOf(target->runtimes), request.kvType) == 0) {
    report(fmt::format("warning: {} is no type of KV cache in {}", request.kvType->name,
                       target->runtimes));
  }
  request.budget.cacheBytes = kvCacheBytes(shape, request.context, *request.kvType);
  if (request.budget.bytes == 0)
    report("note: only --size counts the cache; this budget is for the weights alone");
}

/// Gives `inputs` a calibration if the model can be run and has none. Says why it cannot, if so.
std::string getReadyToRun(const PlanOptions& request, const Options& options, RequestInputs& inputs,
                          Runner& runner, Quantizer& quantizer) {
  if (!request.runs) return "--no-run was given";
  if (std::string reason = whyPlansAreNotRun(*inputs.model, request.input); !reason.empty()) {
    if (request.mustRun())
      throw FileError(inputs.model->catalogue().subject(),
                      "its plans cannot be measured: " + reason);
    return reason;
  }
  if (!inputs.model->preparation.calibration.empty()) return {};
  std::error_code ignored;
  if (is_directory(request.input.path, ignored)) {
    report(
        "note: for a better plan, give as --calibration what `calibrate` makes of another folder");
    return {};
  }

  // The recipe names its calibration, so that is kept beside it.
  const fs::path path = calibrationBeside(options.output.path, *inputs.model);
  if (!exists(path, ignored)) createOutput(inputs, {.path = path}, "plan");
  try {
    if (!request.input.path
             .empty()) {  // A bad text is refused first, since calibrating takes long.
      withProgress("Reading", [&](Task& task) {
        Evaluator(runner, request.input).check(inputs.model, quantizer, task);
        return true;
      });
    }
    makeOwnCalibration(
        {inputs, {}, {.path = path}}, runner, quantizer,
        "; --calibration takes a finished one, and --no-run plans without running the model");
    inputs.model = withCalibration(inputs.model, path).model;
  } catch (const FileError& error) {
    if (request.mustRun()) throw;
    return error.what();
  }
  return {};
}

/// Chooses the type of the cache, and so the budget for the weights.
void fitDevice(PlanOptions& request, PlanAnswer& answer, Quantizer& quantizer,
               const std::shared_ptr<Runner>& runner) {
  if (!answer.whyNotRun.empty()) {
    report("note: the cache stays f16, since the damage of other types cannot be measured");
  } else if (answer.planner->model()->preparation.target.empty()) {
    report("note: the cache stays f16, since no --target tells which types the runtime has");
  }
  answer.split =
      withProgress("Trying caches", quantizer,
                   FitDeviceRequest{answer.whyNotRun.empty() ? runner : nullptr, answer.planner,
                                    request.memory, request.context, request.input});
  answer.budget = request.budget = answer.split->budget();
  answer.kvType = answer.split->best().cache.type;
}

void findPlan(const PlanOptions& request, const Options& options, PlanAnswer& answer,
              Quantizer& quantizer, const std::shared_ptr<Runner>& runner) {
  if (answer.whyNotRun.empty()) {
    if (answer.planner->expectsFeedback() && quantizer.device().backend == "cpu") {
      report(
          "note: each plan is refined before it is measured, which is slow on a CPU; "
          "--rounding nearest plans sooner, for plain rounding");
    }
    try {
      answer.measured = withProgress("Running", quantizer,
                                     MeasuredPlanRequest{runner, answer.planner, request.budget,
                                                         request.input, options.effort});
      answer.checked = answer.measured->checked;
      return;
    } catch (const FileError& error) {
      if (request.mustRun()) throw;
      answer.whyNotRun = error.what();
    }
  }
  if (request.runs) report("note: the plan is not measured: " + answer.whyNotRun);
  answer.checked = withProgress("Planning", quantizer, PlanRequest{answer.planner, request.budget});
}

/// It fails, so that a script does not go on to export what misses its budget.
void requireFit(const PlanAnswer& answer, const fs::path& recipe) {
  const auto& [plan, exported] = answer.checked;
  if (plan.fits) return;
  if (answer.budget.divergence) {
    throw FileError(recipe,
                    "is the most exact plan, and over the budget: " +
                        explainExcess(answer.budget, answer.measured->winner().evaluation.quality));
  }
  throw FileError(recipe,
                  "is the smallest plan, and over the budget: " +
                      explainExcess(*answer.planner, answer.budget, plan, exported.fileBytes));
}

void runPlan(PlanOptions request, Options options) {
  checkUsage(request);
  request.input = settled(request.input, options);
  loadRecipeInto(options, request.pins);
  if (request.memory > 0) request.budget.bytes = request.memory;
  if (options.preparation.target.empty() && request.rival.extension() == ".gguf") {
    options.preparation.target = "gguf";
  }
  RequestInputs inputs{modelOf(options), options.loadedRecipe, request.pins};
  if (inputs.model->fixed) {
    throw FileError(options.model, "holds results but no weights; plan for the model itself");
  }
  const std::string refusal = budgetRefusal(*inputs.model, request.budget);
  if (!refusal.empty() && request.rival.empty()) throw UsageError(refusal + "; give --bits");
  Constraints constraints = constraintsOf(request, options, *inputs.model);
  for (const Scheme& scheme : request.candidates) inputs.recipe.rules.push_back({"*", scheme});
  createOutput(inputs, options.output, "plan");
  checkScoredInput(request.input);

  options.device.storesSearches = request.runs;  // Each pass reads the packed bytes.
  Quantizer quantizer(options.device);
  std::optional<RivalFile> rival;
  if (!request.rival.empty()) {
    rival = withProgress("Comparing", quantizer, ReadRivalRequest{inputs.model, request.rival});
    createOutput({rival->comparison}, options.output, "plan");
    request.budget = rival->budgetFor(*inputs.model);
  }
  countCache(request, *inputs.model);
  constraints.budget = request.budget;
  PlanAnswer answer{request.budget, request.context, request.kvType, request.input, rival};
  const auto runner = std::make_shared<Runner>(options.runner);
  answer.whyNotRun = getReadyToRun(request, options, inputs, *runner, quantizer);
  const auto presets = answer.whyNotRun.empty() && constraints.allowPresets()
                           ? Planner::Presets::Measure
                           : Planner::Presets::Skip;
  const FeedbackShares shares =
      sharesIfAsked(options, inputs.model, answer.whyNotRun, quantizer, runner);
  answer.planner = withProgress(
      "Measuring", quantizer, MeasureCandidatesRequest{inputs.model, constraints, presets, shares});
  if (request.memory > 0) fitDevice(request, answer, quantizer, runner);
  findPlan(request, options, answer, quantizer, runner);

  const Setting setting{answer.checked.plan.recipe, inputs.model->preparation};
  withProgress("Saving", SaveRecipeRequest{setting, inputs, options.output});
  if (rival && answer.measured) {
    answer.rivalQuality =
        withProgress("Running", quantizer,
                     EvaluateRequest{runner, rival->comparison, {}, request.input})
            .evaluation.quality;
  }
  printPlan(answer, options, quantizer.device());
  requireFit(answer, options.output.path);
}

}  // namespace

void declarePlan(Declarer& declarer) {
  const auto request = std::make_shared<PlanOptions>();
  declarer.begin("plan", [request](const Options& options) { runPlan(*request, options); },
                 "Write the best recipe for a size, or the smallest for a divergence",
                 {"model-folder --bits 4.5 -o mix.json",
                  "model-folder --size 6GiB --context 32k --target gguf -o mix.json",
                  "model-folder --memory 8GiB --context 32k --target gguf -o mix.json",
                  "model-folder --beat model-Q4_K_M.gguf -o mix.json",
                  "model-folder --max-kl 0.05 --target gguf --text book.txt -o mix.json"});
  declarer.takeModel("MODEL");
  declarer.takeOutput("The recipe to write", true);
  declarer.takeOption(
      "--bits", "X", "The budget in bits per weight, kept tensors included",
      [request](const std::string& text) { request->budget.bits = parseBits(text); });
  declarer.takeOption(
      "--size", "SIZE", "The budget for the whole export, as 4GiB, 750MB or bytes",
      [request](const std::string& text) { request->budget.bytes = parseSize(text); });
  declarer.takeOption(
      "--max-kl", "X", "The budget as the most measured KL divergence, or 1 − cosine",
      [request](const std::string& text) { request->budget.divergence = parseDivergence(text); });
  declarer.takeOption("--memory", "SIZE",
                      "The budget for the export and the KV cache, whose best type is measured",
                      [request](const std::string& text) { request->memory = parseSize(text); });
  declarer.takeOption("--beat", "FILE", "The budget is the size of this quantization of the model",
                      [request](const std::string& text) { request->rival = text; });
  declarer.takeOption(
      "--context", "TOKENS", "Leave room in --size for the KV cache of so many tokens, as 32k",
      [request](const std::string& text) { request->context = parseContext(text); });
  declarer.takeOption("--kv-type", "TYPE", "Of that cache (default f16)",
                      [request](const std::string& text) { request->kvType = &kvTypeNamed(text); });
  declarer.takeOption("--recipe", "FILE",
                      "A recipe whose rules are to stay; the plan replaces its default",
                      [request](const std::string& text) { request->pins = text; });
  declarer.takeOption(
      "--candidates", "LIST", "Schemes to choose from instead of the target's, as q4_k,q6_k",
      [request](const std::string& text) { request->candidates = parseCandidates(text); });
  declarer.excludes("--memory", "--kv-type");
  declarer.excludes("--beat", "--context");
  declarer.suggest("--kv-type", namesOfRows(kvTypes()));
  declarer.takeFlag("--all", "Quantize biases, norms and small tensors too",
                    [request] { request->all = true; });
  declarer.takeRounding();
  takeScoredTokens(declarer, {request, &request->input});
  declarer.takeFlag("--no-run", "Neither calibrate the model nor measure the plan",
                    [request] { request->runs = false; });
  for (const char* option : {"--max-kl", "--text", "--inputs", "--tokens"})
    declarer.excludes("--no-run", option);
  declarer.takeTrust();
  declarer.takeTarget();
  declarer.takeCalibration();
  declarer.takeDevice();
  declarer.takeHistograms();
}

}  // namespace quantscope::cli
