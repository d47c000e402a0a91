#include "app/cli/plan_output.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "app/cli/console.h"
#include "app/cli/scoring.h"
#include "app/cli/summary.h"
#include "app/cli/table.h"
#include "engine/analysis/meters/measure.h"
#include "engine/planner/wording.h"
#include "engine/report/quality_json.h"
#include "engine/report/results_json.h"
#include "engine/text.h"

namespace quantscope::cli {
namespace {

using Json = nlohmann::ordered_json;

Json contestantsJson(const MeasuredPlan& measured) {
  Json list = Json::array();
  for (const Contestant& one : measured.contestants) {
    list.push_back({{"name", one.name},
                    {"kind", !one.kind                            ? "mixture"
                             : one.kind == Baseline::Kind::Preset ? "preset"
                                                                  : "uniform"},
                    {"bytes", one.plan.cost.bytes},
                    {"loss", one.plan.cost.loss},
                    {"divergence", one.divergence()},
                    {"divergence_error", one.evaluation.quality.standardError},
                    {"chosen", &one == &measured.winner()}});
  }
  return list;
}

Json splitsJson(const MemorySplit& found) {
  Json list = Json::array();
  for (const Split& split : found.splits) {
    const CacheOption& cache = split.cache;
    list.push_back({{"kv_type", cache.type->name},
                    {"kv_cache_bytes", cache.bytes},
                    {"kv_divergence", cache.damage ? Json(*cache.damage) : Json()},
                    {"bytes", split.weights.bytes},
                    {"fits", split.fits},
                    {"expected", split.expected}});
  }
  return list;
}

Json planJson(const PlanAnswer& answer, const Options& options) {
  const Budget& budget = answer.budget;
  const Planner& planner = *answer.planner;
  const auto& [plan, exported] = answer.checked;
  const std::filesystem::path& calibration = planner.model()->preparation.calibration;
  Json json;
  json["recipe"] = options.output.path.string();
  json["calibration"] = calibration.empty() ? Json() : Json(calibration.string());
  json["budget_bits"] = budget.bits ? Json(*budget.bits) : Json();
  json["budget_bytes"] = budget.bytes > 0 ? Json(budget.bytes) : Json();
  json["budget_kl"] = budget.divergence ? Json(*budget.divergence) : Json();
  json["fits"] = plan.fits;
  json["format"] = exported.format;
  json["export_bytes"] = exported.fileBytes;
  json["context"] = answer.context > 0 ? Json(answer.context) : Json();
  json["kv_type"] = answer.kvType ? Json(answer.kvType->name) : Json();
  json["kv_cache_bytes"] = budget.cacheBytes;
  json["measure"] = toString(measureOf(*planner.model()));
  json["rounding"] = planner.expectsFeedback() ? "feedback" : "nearest";
  json["loss"] = plan.cost.loss;
  json["bound"] = plan.bound;
  json["gap"] = plan.gap();
  json["optimal"] = plan.optimal;
  json["why_not_run"] = answer.measured ? Json() : Json(answer.whyNotRun);
  json["measured"] = answer.measured ? contestantsJson(*answer.measured) : Json::array();
  if (const std::optional<MemorySplit>& split = answer.split) {
    json["splits"] = splitsJson(*split);
    json["least_sound_memory"] = split->leastSound ? Json(split->leastSound->memory) : Json();
  }
  if (const std::optional<RivalFile>& rival = answer.rival) {
    json["rival"] = {
        {"bytes", rival->fileBytes},
        {"divergence", answer.rivalQuality ? Json(answer.rivalQuality->divergence) : Json()}};
  }
  Json& uniform = json["uniform"] = Json::array();
  for (const Baseline& baseline : planner.baselines()) {
    if (baseline.kind != Baseline::Kind::Uniform) continue;
    uniform.push_back(
        {{"scheme", baseline.name}, {"bytes", baseline.cost.bytes}, {"loss", baseline.cost.loss}});
  }
  Json& losses = json["losses"] = Json::array();
  for (const ResultPointer& result : exported.results)
    losses.push_back(planner.lossOf({&result, 1}));
  return json;
}

void printMixture(const Plan& plan) {
  Table table({{"Scheme"}, {"Tensors", kRight}, {"Size", kRight}});
  for (const Plan::Part& part : plan.mixture) {
    table.add({part.scheme, formatCount(part.tensors), formatBytes(part.bytes)});
  }
  table.print();
  print("\n");
}

void printContestants(const MeasuredPlan& measured) {
  const Figure figure = measured.winner().evaluation.quality.figure;
  Table table(
      {{"Measured"}, {"Size", kRight}, {"Loss", kRight}, {titleOf(figure), kRight}, {"Note"}});
  for (const Contestant& one : measured.contestants) {
    table.add({one.name, formatBytes(one.plan.cost.bytes),
               fmt::format("{:.3g}", one.plan.cost.loss), formatQuality(one.evaluation.quality),
               &one == &measured.winner() ? "chosen" : ""});
  }
  table.print();
  print("\n");
}

void printSplits(const MemorySplit& found) {
  Table table({{"Cache"},
               {"Size", kRight},
               {"Its KL", kRight},
               {"Weights", kRight},
               {"KL to expect", kRight},
               {"Note"}});
  for (const Split& split : found.splits) {
    const CacheOption& cache = split.cache;
    table.add({std::string(cache.type->name), formatBytes(cache.bytes),
               cache.damage ? fmt::format("{:.4f}", *cache.damage) : "",
               split.fits ? formatBytes(split.weights.bytes) : "do not fit",
               split.fits ? fmt::format("{:.4f}", split.expected) : "",
               &split == &found.best() ? "chosen" : ""});
  }
  table.print();
  print("\n");
}

std::string describeRival(const PlanAnswer& answer) {
  std::string file =
      fmt::format("{}, {}", printable(answer.rival->title), formatBytes(answer.rival->fileBytes));
  if (!answer.rivalQuality) return file;
  return file + "; the plan has " +
         compareWithFile(answer.measured->winner().evaluation.quality, *answer.rivalQuality);
}

std::string warningOf(const PlanAnswer& answer) {
  const Cost& cost = answer.checked.plan.cost;
  const std::optional<Quality> quality =
      answer.measured ? std::optional(answer.measured->winner().evaluation.quality) : std::nullopt;
  if (answer.split && !answer.split->isSound()) return damageWarning(*answer.split);
  return damageWarning(*answer.planner, answer.budget, cost, quality);
}

std::string describeBudget(const Budget& budget) {
  if (budget.divergence) return fmt::format("a divergence of at most {}", *budget.divergence);
  if (budget.bits) return fmt::format("{} bits per weight", *budget.bits);
  return fmt::format("{} ({})", formatBytes(budget.bytes), formatCount(budget.bytes, "byte"));
}

std::string describePlansLoss(const PlanAnswer& answer) {
  const Budget& budget = answer.budget;
  const Cost& cost = answer.checked.plan.cost;
  std::string loss = fmt::format("{:.4g}", cost.loss);
  if (answer.measured) return loss;
  const std::int64_t headers = answer.checked.exported.fileBytes - cost.bytes;
  const std::string gain =
      compareWithUniform(*answer.planner, cost,
                         budget.bits ? answer.planner->tensorBytesWithin(budget)
                                     : budget.bytes - budget.cacheBytes - headers);
  return gain.empty() ? loss : loss + ", " + gain;
}

void printFigures(const PlanAnswer& answer) {
  const std::int64_t cache = answer.budget.cacheBytes;
  const std::int64_t exported = answer.checked.exported.fileBytes;
  Table table({{}, {}});
  table.add({"Budget", describeBudget(answer.budget)});
  table.add({"Export", fmt::format("{} ({}) as {}", formatBytes(exported),
                                   formatCount(exported, "byte"), answer.checked.exported.format)});
  if (answer.kvType) {
    table.add({"KV cache", fmt::format("{} for {} tokens in {}; {} with the export",
                                       formatBytes(cache), formatContext(answer.context),
                                       answer.kvType->name, formatBytes(exported + cache))});
  }
  table.add({"Loss", describePlansLoss(answer)});
  table.add({"Gap", describeGap(answer.checked.plan)});
  table.add({"Based on", describeLoss(*answer.planner)});
  if (const std::optional<MeasuredPlan>& measured = answer.measured) {
    for (const auto& line : qualityLines(measured->winner().evaluation, answer.input))
      table.add(line);
    if (const std::string rivals = compareWithRivals(*measured); !rivals.empty())
      table.add({"Rivals", rivals});
  } else {
    table.add({"Quality", "not measured: " + answer.whyNotRun});
  }
  if (answer.rival) table.add({"To beat", describeRival(answer)});
  table.print();
}

}  // namespace

void printPlan(const PlanAnswer& answer, const Options& options, const DeviceInfo& device) {
  const auto& [plan, exported] = answer.checked;
  const std::optional<MeasuredPlan>& measured = answer.measured;
  const Outcome outcome{*answer.planner->model(), device, exported.results, exported.totals};
  if (options.json) {
    Json extra{{"plan", planJson(answer, options)}};
    if (measured) extra["quality"] = qualityJson(measured->winner().evaluation);
    writeResultsJson(outcome, options.histograms, extra, print);
  } else {
    if (answer.split) printSplits(*answer.split);
    printMixture(plan);
    if (measured) printContestants(*measured);
    printSummary(outcome);
    print("\n");
    printFigures(answer);
    print(fmt::format("\nWrote {} ({})\n", printable(options.output.path.string()),
                      formatCount(std::ssize(plan.recipe.rules), "rule")));
    reportWarnings(outcome.model, exported.results);
  }
  flushOutput();
  if (const std::string damage = warningOf(answer); !damage.empty()) report("warning: " + damage);
}

}  // namespace quantscope::cli
