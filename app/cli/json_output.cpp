#include "app/cli/json_output.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "app/cli/console.h"
#include "engine/report/json_document.h"
#include "engine/report/results_json.h"

namespace quantscope::cli {
namespace {

using namespace json_document;

void printDocument(const Json& members, std::string_view listName, std::size_t count,
                   const std::function<Json(std::size_t)>& itemAt) {
  writeDocument(members, listName, count, itemAt, print);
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

Json outputJson(const Options& options, std::string_view format, std::int64_t bytes) {
  Json json;
  json["path"] = options.output.path.string();
  json["format"] = format;
  json["bytes"] = bytes;
  return json;
}

Json trialJson(const Trial& trial) {
  const auto ifTried = [&](const auto& value) { return trial.passed() ? Json(value) : Json(); };
  return {{"tried", trial.passed()},
          {"reason", orNull(trial.whyNot)},
          {"loader", ifTried(trial.loader)},
          {"figure", ifTried(trial.figure == Figure::Kl ? "kl" : "cosine")},
          {"divergence", ifTried(trial.divergence)},
          {"limit", ifTried(trial.limit)}};
}

Json exportJson(const Options& options, const ExportPlan& plan, bool dryRun) {
  Json json = outputJson(options, plan.format, plan.fileBytes);
  if (options.output.path.empty()) json["path"] = nullptr;
  json["dry_run"] = dryRun;
  json["runtimes"] = plan.runtimes;
  json["untried_runtimes"] = plan.untriedRuntimes;
  json["trial"] = plan.trial ? trialJson(*plan.trial) : Json();
  Json& files = json["files"] = Json::array();
  for (const ExportLayout::File& file : plan.files) {
    files.push_back({{"name", file.name.empty() ? Json() : Json(file.name)},
                     {"bytes", file.bytes},
                     {"copied", file.copied}});
  }
  Json& deviations = json["deviations"] = Json::array();
  for (const Deviation& deviation : plan.deviations) {
    const Assignment& own = plan.results[deviation.tensor]->assignment;
    deviations.push_back(
        {{"name", plan.model->tensors()[deviation.tensor].name},
         {"scheme", toString(own.scheme)},
         {"fallback_from", own.fallbackFrom ? Json(toString(own.fallbackFrom)) : Json()},
         {"reason", own.reason},
         {"bytes", own.bytes},
         {"extra_bytes", deviation.extraBytes}});
  }
  return json;
}

}  // namespace

std::string jsonString(std::string_view text) { return dump(Json(text)); }

void printInfoJson(const PreparedModel& model) {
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

void printOutcomeJson(const Outcome& outcome, const Options& options) {
  writeResultsJson(outcome, options.histograms, Json::object(), print);
}

void printExportJson(const Outcome& outcome, const Options& options, const ExportPlan& plan,
                     bool dryRun) {
  Json extra;
  extra["output"] = exportJson(options, plan, dryRun);
  writeResultsJson(outcome, options.histograms, extra, print);
}

void printDecodedJson(const Options& options, DataType type, std::int64_t fileBytes,
                      const std::vector<std::string>& warnings) {
  Json members;
  members["output"] = outputJson(options, "safetensors", fileBytes);
  members["dtype"] = toString(type);
  printDocument(members, "warnings", warnings.size(),
                [&](std::size_t i) { return Json(warnings[i]); });
}

}  // namespace quantscope::cli
