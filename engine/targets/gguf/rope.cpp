#include "engine/targets/gguf/rope.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/text.h"

namespace quantscope::gguf {
namespace {

/// The factor on attention by which YaRN makes up for stretching.
double yarnGain(double stretch, double strength = 1) {
  return stretch <= 1 ? 1 : 1 + 0.1 * strength * std::log(stretch);
}

/// Llama 3 slows long waves by the whole factor, short ones not at all, and blends between them.
std::vector<float> llama3Divisors(const Settings& rope, double base, std::int64_t headSize) {
  const double factor = rope.positive("factor");
  const double low = rope.positive("low_freq_factor");
  const double high = rope.positive("high_freq_factor");
  const double context = rope.positive("original_max_position_embeddings");
  std::vector<float> divisors;
  for (std::int64_t i = 0; i < headSize; i += 2) {
    const double exponent = static_cast<double>(i) / static_cast<double>(headSize);
    const double turns = context / (2 * std::numbers::pi * std::pow(base, exponent));
    const double unscaled = turns <= low ? 0 : turns >= high ? 1 : (turns - low) / (high - low);
    divisors.push_back(static_cast<float>(1 / (unscaled + (1 - unscaled) / factor)));
  }
  return divisors;
}

void declareYarn(Blueprint& model, const Settings& rope, bool toleratesRounding) {
  const bool rounds = rope.flag("truncate", true);
  model.require(rope.positive("beta_fast", 32) == 32 && rope.positive("beta_slow", 1) == 1 &&
                    (rounds || toleratesRounding),
                "its YaRN has a beta_fast, beta_slow or truncate of its own");
  if (!rounds) {
    model.folder.notices.emplace_back(
        "llama.cpp rounds the ends of YaRN's ramp and this model does not, so their predictions "
        "differ a little, as with any GGUF of it");
  }
  model.declare("rope.scaling.original_context_length",
                rope.size("original_max_position_embeddings", model.context));
  const double stretch = rope.positive("factor");
  const double usual = yarnGain(stretch);
  const double implied = rope.has("mscale") && rope.has("mscale_all_dim")
                             ? yarnGain(stretch, rope.positive("mscale")) /
                                   yarnGain(stretch, rope.positive("mscale_all_dim"))
                             : usual;
  // llama.cpp multiplies this key by the usual gain.
  if (const double gain = rope.positive("attention_factor", implied); gain != usual) {
    model.declareFloat("rope.scaling.attn_factor", gain / usual);
  }
}

/// LongRoPE has one divisor of each frequency for short texts, and another for long ones.
void declareLongRope(Blueprint& model, const Settings& rope, std::int64_t rotated) {
  constexpr const char* kOriginal = "original_max_position_embeddings";
  const std::int64_t original = model.config.size(kOriginal, rope.size(kOriginal, model.context));
  model.declare("rope.scaling.original_context_length", original);
  const auto trained = static_cast<double>(original);
  const double stretch = rope.positive("factor", static_cast<double>(model.context) / trained);
  const double gain = stretch <= 1 ? 1 : std::sqrt(1 + std::log(stretch) / std::log(trained));
  model.declareFloat("rope.scaling.attn_factor", rope.positive("attention_factor", gain));
  for (const std::string length : {"long", "short"}) {
    const std::vector<double> divisors = rope.numbers((length + "_factor").c_str());
    if (2 * std::ssize(divisors) != rotated) {
      rope.damaged(fmt::format("has not {} numbers in {}_factor", rotated / 2, length));
    }
    model.result.ropeTensors["rope_factors_" + length + ".weight"].assign(divisors.begin(),
                                                                          divisors.end());
  }
  model.folder.notices.push_back(
      fmt::format("llama.cpp uses the rope for long texts whenever its context is over {} tokens, "
                  "however short the text",
                  original));
}

}  // namespace

Rope ropeOf(const Settings& config, double usualBase, const char* layerType) {
  const Settings all = config.part("rope_parameters");
  const Settings current = layerType ? all.part(layerType) : all;
  // The older keys override what transformers 5 writes, and are not about layers that slide.
  const bool slides = layerType && std::string_view(layerType) == "sliding_attention";
  const Settings rope =
      config.has("rope_scaling") && !slides ? config.part("rope_scaling") : current;
  const auto setting = [&](const char* name, const char* olderName, double usual) {
    return rope.positive(name, config.positive(olderName, current.positive(name, usual)));
  };
  return {rope, rope.text("rope_type", rope.text("type", "default")),
          setting("rope_theta", slides ? "rope_local_base_freq" : "rope_theta", usualBase),
          setting("partial_rotary_factor", "partial_rotary_factor", 1)};
}

void declareRope(Blueprint& model, const Rope& rope, RopeSupport support) {
  model.declareFloat("rope.freq_base", rope.base);
  model.require(rope.part == 1 || support.partOfHead, "it rotates only part of a head");
  const auto rotated =
      static_cast<std::int64_t>(static_cast<double>(model.headSize) * std::min(rope.part, 1.0));
  if (rope.part > 1 || rotated == 0 || rotated % 2 != 0) {
    model.config.damaged(fmt::format("has {} for 'partial_rotary_factor'", rope.part));
  }
  model.declare("rope.dimension_count", rotated);

  if (rope.type == "default") return;
  if (rope.type == "dynamic") {
    model.folder.notices.push_back(fmt::format(
        "llama.cpp has no dynamic rope scaling, so the GGUF is good for {} tokens", model.context));
    return;
  }
  model.require(std::ranges::count(partsOf(support.types, " "), rope.type) > 0,
                "its rope scaling is " + inQuotes(rope.type));
  if (rope.type == "llama3") {
    model.result.ropeTensors["rope_freqs.weight"] =
        llama3Divisors(rope.scaling, rope.base, rotated);
  } else if (rope.type == "longrope") {
    declareLongRope(model, rope.scaling, rotated);
  } else {
    model.declareText("rope.scaling.type", rope.type);
    model.declareFloat("rope.scaling.factor", rope.scaling.positive("factor"));
    if (rope.type == "yarn") declareYarn(model, rope.scaling, support.toleratesRounding);
  }
}

}  // namespace quantscope::gguf
