#include "app/cli/json_output.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "app/cli/console.h"

namespace quantscope::cli {
namespace {

using Json = nlohmann::ordered_json;

/// ASCII, so that no name can send control characters to a terminal.
std::string dump(const Json& value) {
  return value.dump(-1, ' ', true, Json::error_handler_t::replace);
}

Json orNull(std::optional<double> value) { return value ? Json(*value) : Json(); }
Json orNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

/// Prints an object with a member on each line, and last a list with an item on each line. Only
/// one item is in memory at a time.
void printDocument(const Json& members, std::string_view listName, std::size_t count,
                   const std::function<Json(std::size_t)>& itemAt) {
  print("{\n");
  for (const auto& member : members.items()) {
    print("  " + jsonString(member.key()) + ": " + dump(member.value()) + ",\n");
  }
  print("  " + jsonString(listName) + ": [");
  for (std::size_t i = 0; i < count; ++i) print((i == 0 ? "\n    " : ",\n    ") + dump(itemAt(i)));
  print(count == 0 ? "]\n}\n" : "\n  ]\n}\n");
}

Json modelJson(const Model& model) {
  const Catalogue& catalogue = model.catalogue();
  Json json;
  json["path"] = orNull(catalogue.path.string());
  json["title"] = catalogue.title;
  json["format"] = catalogue.format;
  json["synthetic"] = catalogue.synthetic;
  return json;
}

Json tensorJson(const TensorInfo& tensor) {
  Json json;
  json["name"] = tensor.name;
  json["dtype"] = tensor.typeName;
  json["shape"] = tensor.shape;
  json["weights"] = tensor.elements();
  if (const Label& label = tensor.label; !label.part.empty()) {
    json["label"] = {
        {"layer", label.layer}, {"class", orNull(label.layerClass)}, {"part", label.part}};
  }
  if (!tensor.note.empty()) json["note"] = tensor.note;
  return json;
}

template <class Option>
Json spellings(const std::vector<Option>& options) {
  Json list = Json::array();
  for (const Option option : options) list.push_back(toString(option));
  return list;
}

Json schemeJson(const SchemeType& type) {
  Json json;
  json["name"] = type.name;
  json["family"] = type.family;
  json["summary"] = type.summary;
  json["bits"] = type.bits;
  Json& sizes = json["block_size"];
  sizes["default"] = type.block.preferred;
  sizes["min"] = type.block.smallest;
  sizes["max"] = type.block.largest;
  sizes["step"] = type.block.step;
  sizes["powers_of_two"] = type.block.powersOfTwo;
  if (type.block.preferred == 0) sizes = nullptr;
  json["groupings"] = spellings(type.groupings);
  json["scales"] = spellings(type.scales);
  json["flags"] = spellings(type.flags);
  json["takes_codebook"] = type.takesCodebook;
  json["fallback"] = orNull(std::string(type.fallback));
  json["candidates"] = type.candidates;
  json["alias_of"] = nullptr;
  return json;
}

template <class Option>
void moveToFront(std::vector<Option>& options, Option first) {
  std::stable_partition(options.begin(), options.end(),
                        [&](Option option) { return option == first; });
}

/// The row that it stands for, with its own name and defaults.
Json aliasJson(const SchemeAlias& alias) {
  const Scheme scheme = parseScheme(alias.scheme);
  SchemeType type = *scheme.type;
  type.name = alias.name;
  if (scheme.blockSize > 0) type.block.preferred = scheme.blockSize;
  moveToFront(type.groupings, scheme.grouping);
  moveToFront(type.scales, scheme.scale);
  Json json = schemeJson(type);
  json["alias_of"] = toString(scheme);
  return json;
}

/// Has every key of a scheme, so that a script needs no special case.
Json keepJson() {
  Json json = schemeJson({.name = "keep", .summary = "Leaves a tensor as it is."});
  for (const char* key : {"family", "bits", "block_size"}) json[key] = nullptr;
  return json;
}

Json histogramJson(const Histogram& histogram) {
  Json bins = Json::array();
  for (const Histogram::Bin& bin : histogram.bins()) {
    bins.push_back(Json::array({bin.lower(), bin.upper(), bin.count}));
  }
  return bins;
}

/// `position` says where the largest error is. Statistics of no weights give those of no error.
void addStatistics(Json& json, const Statistics& statistics, Json position) {
  const bool measured = statistics.count > 0;
  json["mse"] = measured ? statistics.mse() : 0.0;
  json["sqnr_db"] = measured ? orNull(statistics.sqnrDb()) : Json();
  json["max_abs_error"] = statistics.maxError;
  json["max_error_at"] = statistics.maxError > 0 ? std::move(position) : Json();
  json["cosine_similarity"] = measured ? statistics.cosineSimilarity() : 1.0;
  Json& percentiles = json["abs_error_percentiles"];
  for (const auto& [name, fraction] :
       {std::pair{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"p99.9", 0.999}}) {
    percentiles[name] = measured ? statistics.errorPercentile(fraction) : 0.0;
  }
  json["zero_scales"] = statistics.zeroScales;
  json["scales_saturated_high"] = statistics.scalesSaturatedHigh;
  json["scales_saturated_low"] = statistics.scalesSaturatedLow;
}

void addHistograms(Json& json, const Statistics& statistics, const Histogram& values) {
  Json& histograms = json["histograms"];
  histograms["weights"] = histogramJson(values);
  histograms["errors"] = histogramJson(statistics.errors);
  histograms["scales"] = histogramJson(statistics.scales);
  json["code_use"] = statistics.codeUse;
}

Json positionJson(const TensorInfo& tensor, std::int64_t weight) {
  std::vector<std::int64_t> index(tensor.shape.size());
  std::int64_t rest = weight;
  for (std::size_t axis = index.size(); axis-- > 0 && rest > 0;) {
    index[axis] = rest % tensor.shape[axis];
    rest /= tensor.shape[axis];
  }
  Json json;
  json["tensor"] = tensor.name;
  json["weight"] = weight;
  json["index"] = index;
  return json;
}

Json resultJson(const TensorInfo& tensor, const TensorResult& result, bool histograms) {
  Json json = tensorJson(tensor);
  json["scheme"] = toString(result.assignment.scheme);
  const Choice& wanted = result.assignment.fallbackFrom;
  json["fallback_from"] = wanted ? Json(toString(wanted)) : Json();
  json["reason"] = orNull(result.assignment.reason);
  json["original_bytes"] = tensor.storedBytes;
  json["bytes"] = result.assignment.bytes;
  json["bits_per_weight"] = result.bitsPerWeight;
  addStatistics(json, result.statistics, positionJson(tensor, result.statistics.maxErrorAt));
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
  addStatistics(json, totals.statistics,
                totals.quantizedTensors == 0
                    ? Json()
                    : positionJson(outcome.model.tensors()[totals.maxErrorTensor],
                                   totals.statistics.maxErrorAt));
  std::int64_t nonFinite = 0;
  for (const ResultPointer& result : outcome.results) {
    if (result->profile) nonFinite += result->profile->nonFinite;
  }
  json["non_finite"] = nonFinite;
  if (histograms) addHistograms(json, totals.statistics, totals.values);
  return json;
}

Json outputJson(const Options& options, std::string_view format, std::int64_t bytes) {
  Json json;
  json["path"] = options.output.path.string();
  json["format"] = format;
  json["bytes"] = bytes;
  return json;
}

}  // namespace

std::string jsonString(std::string_view text) { return dump(Json(text)); }

void printInfoJson(const Model& model) {
  Json members;
  members["model"] = modelJson(model);
  Json& files = members["files"] = Json::array();
  for (const std::filesystem::path& file : model.catalogue().files) files.push_back(file.string());
  Json& metadata = members["metadata"] = Json::object();
  for (const auto& [key, value] : model.catalogue().metadata) metadata[key] = value;

  printDocument(members, "tensors", model.tensors().size(), [&](std::size_t i) {
    const TensorInfo& tensor = model.tensors()[i];
    Json json = tensorJson(tensor);
    json["bytes"] = tensor.storedBytes;
    if (!tensor.packed) return json;
    json["scheme"] = toString(tensor.packed->scheme);
    json["original_dtype"] = toString(tensor.packed->originalType);
    if (const std::optional<StoredError>& error = tensor.packed->error) {
      json["mse"] = error->mse;
      json["sqnr_db"] = orNull(error->sqnrDb);
      json["max_abs_error"] = error->maxAbsError;
      json["cosine_similarity"] = error->cosineSimilarity;
    }
    return json;
  });
}

void printSchemesJson() {
  const std::span<const SchemeType> table = schemeTable();
  const std::span<const SchemeAlias> aliases = schemeAliases();
  printDocument(Json::object(), "schemes", table.size() + aliases.size() + 1, [&](std::size_t i) {
    if (i < table.size()) return schemeJson(table[i]);
    return i - table.size() < aliases.size() ? aliasJson(aliases[i - table.size()]) : keepJson();
  });
}

void printOutcomeJson(const Outcome& outcome, const Options& options, const ExportPlan* exported) {
  Json members;
  members["model"] = modelJson(outcome.model);
  if (exported) members["output"] = outputJson(options, exported->format, exported->fileBytes);
  members["backend"] = outcome.device.backend;
  members["device"] = outcome.device.name;
  members["why_cpu"] = orNull(outcome.device.whyCpu);
  members["total"] = totalJson(outcome, options.histograms);
  printDocument(members, "tensors", outcome.results.size(), [&](std::size_t i) {
    const TensorResult& result = *outcome.results[i];
    return resultJson(outcome.model.tensors()[result.tensor], result, options.histograms);
  });
}

void printDecodedJson(const Options& options, std::int64_t fileBytes,
                      const std::vector<std::string>& warnings) {
  Json members;
  members["output"] = outputJson(options, "safetensors", fileBytes);
  members["dtype"] = toString(options.decodedType);
  printDocument(members, "warnings", warnings.size(),
                [&](std::size_t i) { return Json(warnings[i]); });
}

}  // namespace quantscope::cli
