#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/option_values.h"
#include "app/cli/summary.h"
#include "app/cli/table.h"
#include "engine/analysis/meters/measure.h"
#include "engine/kv/cache_size.h"
#include "engine/planner/wording.h"
#include "engine/recipe/recipe_edits.h"
#include "engine/report/results_json.h"
#include "engine/targets/gguf/presets.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

/// The options that only `plan` has.
struct PlanOptions {
  Budget budget;
  std::int64_t context = 0;
  const KvType* kvType = nullptr;
  fs::path pins;
  bool all = false;
  std::vector<Scheme> candidates;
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
  if (request.budget.bits.has_value() == (request.budget.bytes > 0)) {
    throw UsageError("give one budget: --bits 4.5 or --size 4GiB");
  }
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

Json planJson(const PlanOptions& request, const Options& options, const Planner& planner,
              const CheckedPlan& checked) {
  const Budget& budget = request.budget;
  const Plan& plan = checked.plan;
  Json json;
  json["recipe"] = options.output.path.string();
  json["budget_bits"] = budget.bits ? Json(*budget.bits) : Json();
  json["budget_bytes"] = budget.bits ? Json() : Json(budget.bytes);
  json["fits"] = plan.fits;
  json["format"] = checked.exported.format;
  json["export_bytes"] = checked.exported.fileBytes;
  json["context"] = request.context > 0 ? Json(request.context) : Json();
  json["kv_type"] = request.kvType ? Json(request.kvType->name) : Json();
  json["kv_cache_bytes"] = budget.cacheBytes;
  json["measure"] = toString(measureOf(*planner.model()));
  json["loss"] = plan.cost.loss;
  json["bound"] = plan.bound;
  json["gap"] = plan.gap();
  json["optimal"] = plan.optimal;
  Json& uniform = json["uniform"] = Json::array();
  for (const Baseline& baseline : planner.baselines()) {
    uniform.push_back(
        {{"scheme", baseline.name}, {"bytes", baseline.cost.bytes}, {"loss", baseline.cost.loss}});
  }
  Json& losses = json["losses"] = Json::array();
  for (const ResultPointer& result : checked.exported.results) {
    losses.push_back(planner.lossOf({&result, 1}));
  }
  return {{"plan", std::move(json)}};
}

void printMixture(const Plan& plan) {
  Table table({{"Scheme"}, {"Tensors", kRight}, {"Size", kRight}});
  for (const Plan::Part& part : plan.mixture) {
    table.add({part.scheme, formatCount(part.tensors), formatBytes(part.bytes)});
  }
  table.print();
}

void printFigures(const PlanOptions& request, const Planner& planner, const CheckedPlan& checked) {
  const Budget& budget = request.budget;
  const Plan& plan = checked.plan;
  const std::int64_t exported = checked.exported.fileBytes;
  Table table({{}, {}});
  table.add({"Budget", budget.bits ? fmt::format("{} bits per weight", *budget.bits)
                                   : fmt::format("{} ({})", formatBytes(budget.bytes),
                                                 formatCount(budget.bytes, "byte"))});
  table.add({"Export", fmt::format("{} ({}) as {}", formatBytes(exported),
                                   formatCount(exported, "byte"), checked.exported.format)});
  if (request.kvType) {
    table.add(
        {"KV cache", fmt::format("{} for {} tokens in {}; {} with the export",
                                 formatBytes(budget.cacheBytes), formatContext(request.context),
                                 request.kvType->name, formatBytes(exported + budget.cacheBytes))});
  }
  const std::string gain = compareWithUniform(
      planner, plan.cost,
      budget.bits ? planner.tensorBytesWithin(budget)
                  : budget.bytes - budget.cacheBytes - (exported - plan.cost.bytes));
  table.add({"Loss", fmt::format("{:.4g}{}{}", plan.cost.loss, gain.empty() ? "" : ", ", gain)});
  table.add({"Gap", describeGap(plan)});
  table.add({"Based on", fmt::format("{}, weighted by layer; a proxy for the model's quality",
                                     titleOf(measureOf(*planner.model())))});
  table.print();
}

void runPlan(PlanOptions request, Options options) {
  checkUsage(request);
  loadRecipeInto(options, request.pins);
  const ModelPointer model = modelOf(options);
  if (model->fixed) {
    throw FileError(options.model, "holds results but no weights; plan for the model itself");
  }
  if (const std::string reason = budgetRefusal(*model, request.budget); !reason.empty()) {
    throw UsageError(reason + "; give --bits");
  }
  const Constraints constraints = constraintsOf(request, options, *model);
  RequestInputs inputs{model, options.loadedRecipe, request.pins};
  for (const Scheme& scheme : request.candidates) inputs.recipe.rules.push_back({"*", scheme});
  createOutput(inputs, options.output, "plan");
  if (request.context > 0) {
    const KvShape shape = kvShapeOf(*model);
    for (const std::string& note : shape.notes) report("note: " + note);
    if (const std::string warning = shape.contextWarning(request.context); !warning.empty()) {
      report("warning: " + warning);
    }
    if (!request.kvType) request.kvType = &kvTypes().front();
    request.budget.cacheBytes = kvCacheBytes(shape, request.context, *request.kvType);
    if (request.budget.bits)
      report("note: --bits is for the weights alone; --size counts the cache");
  }

  Quantizer quantizer(options.device);
  const auto measured =
      withProgress("Measuring", quantizer, MeasureCandidatesRequest{model, constraints});
  const Planner& planner = *measured;
  const CheckedPlan checked =
      withProgress("Planning", quantizer, PlanRequest{measured, request.budget});
  withProgress("Saving", SaveRecipeRequest{
                             {checked.plan.recipe, model->preparation}, inputs, options.output});

  const ExportPlan& exported = checked.exported;
  const Outcome outcome{*model, quantizer.device(), exported.results, exported.totals};
  if (options.json) {
    writeResultsJson(outcome, options.histograms, planJson(request, options, planner, checked),
                     print);
  } else {
    printMixture(checked.plan);
    print("\n");
    printSummary(outcome);
    print("\n");
    printFigures(request, planner, checked);
    print(fmt::format("\nWrote {} ({})\n", printable(options.output.path.string()),
                      formatCount(std::ssize(checked.plan.recipe.rules), "rule")));
    reportWarnings(*model, exported.results);
  }
  if (checked.plan.fits) return;
  // It fails, so that a script does not go on to export more than its budget.
  flushOutput();
  throw FileError(options.output.path,
                  "is the smallest plan, and over the budget: " +
                      explainExcess(planner, request.budget, checked.plan, exported.fileBytes));
}

}  // namespace

void declarePlan(Declarer& declarer) {
  const auto request = std::make_shared<PlanOptions>();
  declarer.begin(
      "plan", [request](const Options& options) { runPlan(*request, options); },
      "Write the recipe with the least error within a budget",
      {"model-folder --bits 4.5 -o mix.json",
       "model-folder --size 6GiB --context 32k --target gguf --imatrix imatrix.gguf -o mix.json"});
  declarer.takeModel("MODEL");
  declarer.takeOutput("The recipe to write", true);
  declarer.takeOption(
      "--bits", "X", "The budget in bits per weight, kept tensors included",
      [request](const std::string& text) { request->budget.bits = parseBits(text); });
  declarer.takeOption(
      "--size", "SIZE", "The budget for the whole export, as 4GiB, 750MB or bytes",
      [request](const std::string& text) { request->budget.bytes = parseSize(text); });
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
  declarer.suggest("--kv-type", namesOfRows(kvTypes()));
  declarer.takeFlag("--all", "Quantize biases, norms and small tensors too",
                    [request] { request->all = true; });
  declarer.takeTarget();
  declarer.takeCalibration();
  declarer.takeDevice();
  declarer.takeHistograms();
}

}  // namespace quantscope::cli
