#include "engine/publish/published_file.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace quantscope {
namespace {

/// Each list of members serves both directions.
void forMembersOfFile(auto& file, const auto& visit) {
  visit("name", file.name);
  visit("label", file.label);
  visit("format", file.format);
  visit("runtimes", file.runtimes);
  visit("loading", file.loading);
  visit("bytes", file.bytes);
  visit("bits_per_weight", file.bitsPerWeight);
  visit("calibration", file.calibration);
  visit("refined_tensors", file.refinedTensors);
  visit("plain_divergence", file.plainDivergence);
  visit("scored_on", file.scoredOn);
  visit("why_not_measured", file.whyNotMeasured);
  visit("command", file.command);
  visit("needs", file.needs);
  visit("model", file.model);
  visit("setting", file.setting);
  visit("scoring", file.scoring);
}

void forMembersOfQuality(auto& quality, const auto& visit) {
  visit("divergence", quality.divergence);
  visit("error", quality.standardError);
  visit("p99", quality.p99);
  visit("top1_agreement", quality.top1Agreement);
  visit("perplexity", quality.perplexity);
  visit("original_perplexity", quality.originalPerplexity);
  visit("scored", quality.scored);
}

struct MemberWriter {
  nlohmann::json& object;

  void operator()(const char* key, const auto& value) const { object[key] = value; }
  void operator()(const char* key, const std::optional<double>& value) const {
    if (value) object[key] = *value;
  }
};

struct MemberReader {
  const nlohmann::json& object;

  void operator()(const char* key, auto& value) const { object.at(key).get_to(value); }

  /// JSON has null for the infinite figures of a ruined model.
  void operator()(const char* key, double& value) const {
    value = object.at(key).is_null() ? INFINITY : object.at(key).get<double>();
  }
  void operator()(const char* key, std::optional<double>& value) const {
    if (object.contains(key)) (*this)(key, value.emplace());
  }
};

}  // namespace

nlohmann::json jsonOf(const PublishedFile& file) {
  nlohmann::json json;
  forMembersOfFile(file, MemberWriter{json});
  if (file.quality) {
    forMembersOfQuality(*file.quality, MemberWriter{json["quality"]});
    json["quality"]["figure"] = file.quality->figure == Figure::Kl ? "kl" : "cosine";
  }
  return json;
}

PublishedFile publishedFileOf(const nlohmann::json& json) {
  PublishedFile file;
  forMembersOfFile(file, MemberReader{json});
  if (json.contains("quality")) {
    forMembersOfQuality(file.quality.emplace(), MemberReader{json.at("quality")});
    file.quality->figure = json.at("quality").at("figure") == "kl" ? Figure::Kl : Figure::Cosine;
  }
  return file;
}

}  // namespace quantscope
