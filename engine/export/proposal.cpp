#include "engine/export/proposal.h"

#include <algorithm>
#include <tuple>

#include "engine/architecture/model_spec.h"
#include "kernels/families/scaled_blocks/w8a8.h"
#include "kernels/families/trellis/trellis.h"
#include "kernels/schemes/traits.h"

namespace quantscope {
namespace {

/// What decides the values, up to the rounding of a scale and of a tie.
auto arithmeticOf(const Scheme& scheme) {
  const SchemeType& type = *scheme.type;
  const ScaleRule rule = hasOffsets(scheme) ? ScaleRule::Span : type.format.rule;
  return std::tuple(type.functions, type.kind, type.bits, type.format.coding, rule,
                    type.format.levels, scheme.grouping, scheme.blockSize, scheme.scale,
                    searches(scheme), quantizesInputs(scheme));
}

bool holdsAllSchemes(const Target& target, const Recipe& recipe) {
  const auto holds = [&](const OptionalScheme& scheme) {
    return !scheme || target.refusal(*scheme).empty();
  };
  return holds(recipe.defaultScheme) &&
         std::ranges::all_of(recipe.rules, holds, &Recipe::Rule::scheme);
}

bool hasModelConfig(const Catalogue& model) try {
  const ModelConfig* config = specOf(model).config();
  return config != nullptr && config->describesModel;
} catch (const FileError&) {
  return false;
}

}  // namespace

Recipe withCounterparts(Recipe recipe, const Target& target) {
  const auto rename = [&](OptionalScheme& scheme) {
    if (!scheme) return;
    const Scheme nearest = nearestAccepted(target, *scheme);
    if (arithmeticOf(nearest) == arithmeticOf(*scheme)) scheme = nearest;
  };
  rename(recipe.defaultScheme);
  for (Recipe::Rule& rule : recipe.rules) rename(rule.scheme);
  return recipe;
}

std::vector<const Target*> formatsToPropose(const Catalogue& opened, const Recipe& recipe) {
  if (const Target* graph = targetNamed("onnx"); graph->modelRefusal(opened).empty()) {
    if (holdsAllSchemes(*graph, withCounterparts(recipe, *graph))) return {graph};
  }
  if (opened.format != "gguf" && !hasModelConfig(opened)) return {};
  // GGUF quantizes the embeddings too, and so comes nearest to the size that was shown.
  std::vector<const Target*> formats;
  const bool hasTrellis = recipe.defaultScheme && isTrellis(*recipe.defaultScheme);
  for (const std::string_view name : {"gguf", "compressed-tensors", "bitsandbytes", "exl3"}) {
    if (name == "exl3" && !hasTrellis) continue;  // No other scheme has a counterpart there.
    const Target* target = targetNamed(name);
    if (target->modelRefusal(opened).empty()) formats.push_back(target);
    if (opened.format == "gguf") break;  // It has no config for a folder.
  }
  std::ranges::stable_partition(formats, [&](const Target* target) {
    return holdsAllSchemes(*target, withCounterparts(recipe, *target));
  });
  // The last resort saves no space, but whatever loads the source loads it.
  const Target* simulated = targetNamed("simulated");
  if (opened.format != "gguf" && simulated->modelRefusal(opened).empty())
    formats.push_back(simulated);
  return formats;
}

}  // namespace quantscope
