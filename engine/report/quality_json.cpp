#include "engine/report/quality_json.h"

#include <nlohmann/json.hpp>

namespace quantscope {

nlohmann::ordered_json qualityJson(const Quality& quality) {
  using Json = nlohmann::ordered_json;
  const auto valueOf = [](std::optional<double> value) { return value ? Json(*value) : Json(); };
  const auto ofKl = [&](double value) {
    return quality.figure == Figure::Kl ? Json(value) : Json();
  };
  Json object{{"kl", ofKl(quality.divergence)},
              {"kl_error", ofKl(quality.standardError)},
              {"kl_p99", ofKl(quality.p99)},
              {"top1_agreement", valueOf(quality.top1Agreement)},
              {"perplexity", valueOf(quality.perplexity)},
              {"original_perplexity", valueOf(quality.originalPerplexity)},
              {"scored_tokens", quality.scored}};
  if (quality.figure == Figure::Cosine) {
    object["cosine"] = 1 - quality.divergence;
    object["cosine_error"] = quality.standardError;
    object["cosine_p1"] = 1 - quality.p99;
  }
  object["verdict"] = verdictOf(quality).title;
  return object;
}

nlohmann::ordered_json qualityJson(const Evaluation& evaluation) {
  nlohmann::ordered_json object = qualityJson(evaluation.quality);
  object["tokens"] = evaluation.run;
  object["unit"] = evaluation.network.unit;
  object["kind"] = evaluation.network.kind;
  object["device"] = evaluation.network.device;
  object["arithmetic"] = evaluation.arithmetic;
  return object;
}

}  // namespace quantscope
