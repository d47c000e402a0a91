#include "engine/report/results_json.h"

#include <nlohmann/json.hpp>

#include "engine/analysis/fixed_results.h"
#include "engine/analysis/meters/measure.h"
#include "engine/analysis/metrics.h"
#include "engine/model/turn.h"
#include "engine/report/json_document.h"
#include "engine/writers/absolute_paths.h"

namespace quantscope {
namespace {

using namespace json_document;

Json histogramJson(const Histogram& histogram) {
  Json bins = Json::array();
  for (const Histogram::Bin& bin : histogram.bins()) {
    bins.push_back(Json::array({bin.lower(), bin.upper(), bin.count}));
  }
  return bins;
}

/// The metrics that every tensor has; a kept one has those of no error. `position` says where the
/// largest error is. All are null unless `known`.
void addStatistics(Json& json, const Measurements& measured, const Json& position,
                   bool known = true) {
  const Statistics& statistics = measured.statistics;
  for (const Metric* metric : metricsIn(Metric::kJson)) {
    if (metric->needs) continue;
    const bool grouped = !metric->group.empty();
    Json& member = json[grouped ? metric->group : metric->key];
    if (known) (grouped ? member[metric->key] : member) = orNull(metric->of(measured));
    if (metric->ofOneWeight)
      json["max_error_at"] = known && statistics.maxError > 0 ? position : Json();
  }
  json["zero_scales"] = statistics.zeroScales;
  json["scales_saturated_high"] = statistics.scalesSaturatedHigh;
  json["scales_saturated_low"] = statistics.scalesSaturatedLow;
}

void addOptionalMetrics(Json& json, const Measurements& measured) {
  for (const Metric* metric : metricsIn(Metric::kJson)) {
    if (metric->needs) json[metric->key] = orNull(metric->of(measured));
  }
}

void addHistograms(Json& json, const Statistics& statistics, const Histogram& values) {
  Json& histograms = json["histograms"];
  histograms["weights"] = histogramJson(values);
  histograms["errors"] = histogramJson(statistics.errors);
  histograms["scales"] = histogramJson(statistics.scales);
  json["code_use"] = statistics.codeUse;
}

Json positionJson(const TensorInfo& tensor, std::int64_t weight) {
  const std::vector<std::int64_t> index = sourceIndexOf(tensor, weight);
  std::int64_t inSource = 0;
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    inSource = inSource * tensor.sourceShape()[axis] + index[axis];
  }
  Json json;
  json["tensor"] = tensor.name;
  json["weight"] = inSource;
  json["index"] = index;
  return json;
}

Json resultJson(const TensorInfo& tensor, const TensorResult& result, const Totals& totals,
                bool histograms) {
  Json json = tensorJson(tensor);
  json["scheme"] = toString(result.assignment.scheme);
  const OptionalScheme& wanted = result.assignment.fallbackFrom;
  json["fallback_from"] = wanted ? Json(toString(wanted)) : Json();
  json["reason"] = orNull(result.assignment.reason);
  json["refined"] = result.plain != nullptr;
  if (result.sampled) json["sampled"] = true;
  json["original_bytes"] = tensor.storedBytes;
  json["bytes"] = result.assignment.bytes;
  json["bits_per_weight"] = result.bitsPerWeight;
  addStatistics(json, result, positionJson(tensor, result.statistics.maxErrorAt));
  addOptionalMetrics(json, result);
  for (const Metric* metric : metricsIn(Metric::kJson)) {
    if (metric->addsUp) json[metric->key + "_share"] = orNull(metric->shareOf(result, totals));
  }
  for (const ExpertErrors& expert : result.experts) {
    addOptionalMetrics(json["experts"].emplace_back(), expert.measurements());
  }
  json["non_finite"] = result.profile ? result.profile->nonFinite : 0;
  json["warnings"] = result.warnings;
  if (histograms) {
    addHistograms(json, result.statistics, result.profile ? result.profile->values : Histogram());
  }
  return json;
}

Json totalJson(const Outcome& outcome, bool histograms) {
  const Totals& totals = outcome.totals;
  Json json;
  json["tensors"] = outcome.results.size();
  json["quantized_tensors"] = totals.quantizedTensors;
  json["fallback_tensors"] = totals.fallbackTensors;
  json["tensors_with_warnings"] = totals.tensorsWithWarnings;
  json["weights"] = totals.weights;
  json["quantized_weights"] = totals.statistics.count;
  json["original_bytes"] = totals.originalBytes;
  json["bytes"] = totals.bytes;
  json["bits_per_weight"] = totals.bitsPerWeight;
  const Json position = totals.quantizedTensors == 0
                            ? Json()
                            : positionJson(outcome.model.tensors()[totals.maxErrorTensor],
                                           totals.statistics.maxErrorAt);
  addStatistics(json, totals, position, totals.unmeasuredTensors == 0);
  if (totals.unmeasuredTensors > 0) json["unmeasured_tensors"] = totals.unmeasuredTensors;
  if (totals.sampledTensors > 0) json["sampled_tensors"] = totals.sampledTensors;
  addOptionalMetrics(json, totals);
  std::int64_t nonFinite = 0;
  for (const ResultPointer& result : outcome.results) {
    if (result->profile) nonFinite += result->profile->nonFinite;
  }
  json["non_finite"] = nonFinite;
  if (histograms) addHistograms(json, totals.statistics, totals.values);
  return json;
}

void addComparison(Json& members, const FixedResults& fixed) {
  if (fixed.other.empty()) return;
  members["other"] = fixed.other.string();
  Json& list = members["unmatched"] = Json::array();
  for (const Unmatched& tensor : fixed.unmatched) {
    list.push_back({{"name", tensor.name},
                    {"file", tensor.inOriginal ? "original" : "other"},
                    {"shape", tensor.shape},
                    {"reason", tensor.reason}});
  }
}

Json membersOf(const Outcome& outcome, bool histograms, const Json& extra) {
  Json members;
  members["model"] = modelJson(outcome.model);
  members.update(extra);
  if (const auto& fixed = outcome.model.fixed) addComparison(members, *fixed);
  const DeviceInfo device = deviceOf(outcome);
  members["backend"] = device.backend;
  members["device"] = device.name;
  members["why_cpu"] = orNull(device.whyCpu);
  members["measure"] = toString(measureOf(outcome.totals));
  members["notices"] = outcome.model.notices;
  members["total"] = totalJson(outcome, histograms);
  return members;
}

void writeResults(const Outcome& outcome, bool histograms, const Json& members,
                  const TextSink& sink) {
  const auto itemAt = [&](std::size_t i) {
    const TensorResult& result = *outcome.results[i];
    return resultJson(outcome.model.tensors()[result.tensor], result, outcome.totals, histograms);
  };
  writeDocument(members, "tensors", outcome.results.size(), itemAt, sink);
}

}  // namespace

void writeResultsJson(const Outcome& outcome, bool histograms, const Json& extra,
                      const TextSink& sink) {
  writeResults(outcome, histograms, membersOf(outcome, histograms, extra), sink);
}

void writeSharedJson(const Outcome& outcome, const TextSink& sink) {
  const Catalogue& catalogue = outcome.model.catalogue();
  Json members = membersOf(outcome, false, Json::object());
  members["model"]["path"] = orNull(sharedName(catalogue.path));
  if (members.contains("other")) members["other"] = sharedName(outcome.model.fixed->other);
  members["notices"] = sharedNotices(outcome.model);
  writeResults(outcome, false, members, sink);
}

}  // namespace quantscope
