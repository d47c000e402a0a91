#include <fmt/core.h>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/option_values.h"
#include "app/cli/own_calibration.h"
#include "app/cli/rounding.h"
#include "app/cli/scoring.h"
#include "app/cli/summary.h"
#include "app/cli/table.h"
#include "engine/export/wording.h"
#include "engine/planner/budget.h"
#include "engine/publish/origin.h"
#include "engine/quality/text_file.h"
#include "engine/session/export_setup.h"
#include "engine/session/plan_request.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

struct ExportOptions {
  Destination output;  ///< Without what -o and --force say.
  bool dryRun = false;
  bool tries = true;
  std::filesystem::path metadata;
  std::int64_t tokens = 0;
  std::int64_t context = 0;
};

std::int64_t parseShardSize(const std::string& text) try {
  return parseSize(text);
} catch (const BudgetError&) {
  reject("--shard-size", text, "a size such as 500MB or 2GiB");
}

/// The options with the whole destination, and the target that it means.
Options withDestination(Options options, const ExportOptions& request) {
  Destination output = request.output;
  output.path = options.output.path;
  output.replace = options.output.replace;
  const std::string& remembered = options.preparation.target;  // By the recipe.
  if (output.format.empty() && !targetImpliedBy(output.path)) output.format = remembered;
  if (output.path.empty() && (!request.dryRun || output.format.empty())) {
    throw UsageError(request.dryRun ? "--format or --output is required" : "--output is required");
  }
  const Target* target =
      output.format.empty() ? targetImpliedBy(output.path) : targetNamed(output.format);
  if (!target) {
    throw UsageError("the name " + output.path.string() +
                     " implies no format; change its extension or give --format: " + listTargets());
  }
  if (!remembered.empty() && remembered != target->name) {
    report(fmt::format("note: the recipe was made for {}, and this export is {}", remembered,
                       target->name));
  }
  if (!request.metadata.empty()) {
    if (target->name != "gguf") throw UsageError("--metadata is only for gguf");
    if (wouldReplace(output.path, request.metadata)) {
      throw FileError(output.path, "is an input of this command; choose another name");
    }
    output.provenance = loadProvenance(request.metadata);
  }
  options.checkedTokens = request.tokens;
  options.checkedContext = request.context;
  options.output = output;
  options.device.storesSearches = !request.dryRun;
  options.preparation.target = target->name;
  return options;
}

std::string formatCost(std::int64_t bytes) {
  return bytes == 0 ? "none" : (bytes > 0 ? "+" : "-") + formatBytes(std::abs(bytes));
}

void printDeviations(const ExportPlan& plan) {
  if (plan.deviations.empty()) return;
  Table table({{"Kept or falling back"},
               {"Asked"},
               {"Gets"},
               {"Size", kRight},
               {"Cost", kRight},
               {"SQNR dB", kRight},
               {"Reason"}});
  for (const Deviation& deviation : plan.deviations) {
    const TensorResult& result = *plan.results[deviation.tensor];
    const Assignment& assignment = result.assignment;
    table.add({plan.model->tensors()[deviation.tensor].name,
               assignment.fallbackFrom ? shortName(assignment.fallbackFrom) : "",
               shortName(assignment.scheme), formatBytes(assignment.bytes),
               formatCost(deviation.extraBytes),
               assignment.scheme ? formatSqnr(result.statistics.sqnrDb()) : "", assignment.reason});
  }
  table.print();
  print("\n");
}

void printFiles(const ExportPlan& plan) {
  if (plan.files.size() == 1) return;
  Table table({{"File"}, {"Bytes", kRight}});
  for (const ExportLayout::File& file : plan.files) table.add({file.name, formatCount(file.bytes)});
  table.print();
  print("\n");
}

void printExport(const Options& options, bool dryRun, const Outcome& outcome,
                 const ExportPlan& plan) {
  if (dryRun) {
    printDeviations(plan);
    printFiles(plan);
  }
  printSummary(outcome);
  const std::string path = printable(options.output.path.string());
  const std::string size = formatBytes(plan.fileBytes);
  if (dryRun) {
    print(fmt::format("\nWould write {} ({}, {}): exactly {}\n", path.empty() ? "the export" : path,
                      plan.format, size, formatCount(plan.fileBytes, "byte")));
  } else {
    print(fmt::format("\nWrote {} ({}, {})\n", path, plan.format, size));
  }
  print(describeRuntimes(plan) + "\n");
  if (const std::string inputs = describeWeightOnly(plan); !inputs.empty()) print(inputs + "\n");
  if (plan.trial) print(describeTrial(plan) + "\n");
  if (const std::string copied = describeCopies(plan); !dryRun && !copied.empty()) {
    print(printable(copied) + "\n");
  }
  reportWarnings(outcome.model, plan.results);
}

/// Calibrates and refines, as far as the options ask for that. One runner does both, and has ended
/// before the export is tried in another.
RequestInputs refinedInputsOf(const Options& options, Prepared& prepared, Quantizer& quantizer) {
  const auto runner = std::make_shared<Runner>(options.runner);
  if (options.calibrateOn) {
    checkScoredInput({.path = options.scored});
    const std::filesystem::path& output = options.output.path;
    const std::filesystem::path path =
        calibrationBeside(output.has_filename() ? output : output.parent_path(), *prepared.model);
    const CalibrateRequest request{inputsOf(options, prepared),
                                   {*options.calibrateOn},
                                   {.path = path, .replace = options.output.replace}};
    makeOwnCalibration(request, *runner, quantizer);
    // With a calibration, a preset may choose other types.
    prepared = withCalibration(prepared.model, path, recipeSourceOf(options));
    prepared.recipe.all |= options.all;
  }
  RequestInputs inputs = inputsOf(options, prepared);
  if (const auto refined = refineIfAsked(options, prepared, quantizer, {}, runner)) {
    inputs.model = refined->analysis.model;
  }
  return inputs;
}

void runExport(const Options& options, const ExportOptions& own) {
  const bool dryRun = own.dryRun;
  Prepared prepared = settingOf(options);
  ExportRequest request{inputsOf(options, prepared), options.output, dryRun,
                        own.tries ? std::optional(options.runner) : std::nullopt};
  reportIdleRules(*prepared.model, prepared.recipe);
  const bool calibrated = options.calibrateOn || !prepared.model->preparation.calibration.empty();
  if ((dryRun || calibrated) && !options.output.path.empty()) request.checkDestination();
  if (options.calibrateOn || asksForFeedback(options, *prepared.model)) {
    if (dryRun) {
      report("note: a dry run shows the errors of plain rounding; error feedback keeps the size");
    } else if (options.output.strict) {
      refuseFallbacks(prepared.model, prepared.recipe, options.output.path);
    }
  }
  Quantizer quantizer(options.device,
                      calibrated ? DeviceSetup() : setupForOneExport(prepared.recipe));
  if (!dryRun) request.inputs = refinedInputsOf(options, prepared, quantizer);
  const ExportPlan plan = withProgress(dryRun ? "Measuring" : "Exporting", quantizer, request);
  const bool failsStrictness = options.output.strict && plan.totals.fallbackTensors > 0;
  if (!failsStrictness) saveRecipeInUse(options, prepared);

  const Outcome outcome{*plan.model, quantizer.device(), plan.results, plan.totals};
  if (options.json) {
    printExportJson(outcome, options, plan, dryRun);
  } else {
    printExport(options, dryRun, outcome, plan);
  }
  if (failsStrictness) {
    flushOutput();  // The list says what to change.
    refuseFallbacks(plan, describeModel(*prepared.model));
  }
}

}  // namespace

void declareExport(Declarer& declarer) {
  const auto request = std::make_shared<ExportOptions>();
  declarer.begin("export",
                 [request](const Options& options) {
                   runExport(withDestination(options, *request), *request);
                 },
                 "Write the quantized model",
                 {"model-folder --recipe Q4_K_M -o model.gguf",
                  "model-folder --recipe Q4_K_M --calibrate -o model.gguf",
                  "model-folder --scheme nf4 --format bitsandbytes -o model-nf4",
                  "model-folder --scheme int4:b128 --format compressed-tensors --dry-run",
                  "model.safetensors --scheme int4:b64 -o model-int4.safetensors"});
  declarer.takeModel("MODEL");
  declarer.takeOutput("The file or folder to write", false);
  declarer.takeOption("--format", "NAME", "Instead of going by the extension: " + listTargets(),
                      [request](const std::string& text) {
                        request->output.format = parseTarget("--format", text);
                      });
  declarer.suggest("--format", namesOfRows(targetTable()));
  declarer.takeFlag("--dry-run",
                    "Write nothing; list the exact size, and what is kept or falls back",
                    [request] { request->dryRun = true; });
  declarer.takeOption(
      "--shard-size", "SIZE", "The most in one file of a folder (default 2GiB)",
      [request](const std::string& text) { request->output.shardBytes = parseShardSize(text); });
  declarer.takeFlag("--strict", "Refuse if a tensor would fall back to another scheme",
                    [request] { request->output.strict = true; });
  declarer.takeFlag("--no-trial", "Do not load a finished folder in transformers to check it",
                    [request] { request->tries = false; });
  declarer.takeOption("--metadata", "FILE", "JSON with further keys of a GGUF, as general.license",
                      [request](const std::string& path) { request->metadata = path; });
  declarer.takeTrust();
  declarer.takeRecipe();
  declarer.takeCalibration();
  declarer.takeOwnCalibration();
  for (const char* option : {"--calibrate", "--calibrate-on"})
    declarer.excludes(option, "--dry-run");
  declarer.takeRounding();
  declarer.takeOption(
      "--tokens", "N", "How many the check of error feedback runs (default 2048)",
      [request](const std::string& text) { request->tokens = parseTokens("--tokens", text); });
  declarer.takeOption(
      "--context", "N", "Tokens in a chunk of that check (default 512)",
      [request](const std::string& text) { request->context = parseTokens("--context", text); });
  declarer.takeDevice();
  declarer.takeHistograms();
}

}  // namespace quantscope::cli
