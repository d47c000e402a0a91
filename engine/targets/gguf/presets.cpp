#include "engine/targets/gguf/presets.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "engine/architecture/hyperparameters.h"
#include "engine/architecture/model_spec.h"
#include "engine/architecture/module_path.h"
#include "engine/recipe/default_rule.h"
#include "engine/targets/gguf/mixtures.h"
#include "engine/targets/gguf/tensor_rules.h"
#include "engine/targets/target.h"
#include "engine/text.h"
#include "kernels/schemes/traits.h"

namespace quantscope {
namespace {

using gguf::Build;
using gguf::LayerPosition;
using gguf::Mixture;
using gguf::TypeName;

std::vector<Mixture> allMixtures() {
  std::vector<Mixture> all;
  for (const gguf::MixtureGroup& group : gguf::mixtureGroups()) {
    all.insert(all.end(), group.mixtures.begin(), group.mixtures.end());
  }
  return all;
}

bool isQuantizable(const TensorInfo& tensor) {
  return isFloating(tensor.type) && reasonToKeepByDefault(tensor).empty();
}

struct HeadCounts {
  std::optional<std::int64_t> queries;
  std::optional<std::int64_t> keys;
};

/// Of the first layer, as llama.cpp takes them. The shape of a fused matrix does not tell.
HeadCounts declaredHeadsOf(const Catalogue& model) {
  const auto stored = [&](const char* key) -> std::optional<std::int64_t> {
    const auto found = model.metadata.find(gguf::architectureOf(model) + key);
    if (found == model.metadata.end()) return std::nullopt;
    std::string_view text = found->second;
    if (text.starts_with('[')) text.remove_prefix(1);
    return takeNumber<std::int64_t>(text).value_or(0);
  };
  if (const auto queries = stored(".attention.head_count")) {
    return {queries, stored(".attention.head_count_kv").value_or(*queries)};
  }
  const ModelConfig* config = specOf(model).config();
  if (config == nullptr) return {};
  const nlohmann::json settings = decoderSettingsOf(*config->values);
  const auto set = [&](const char* key) -> std::optional<std::int64_t> {
    if (!settings.contains(key) || !settings.at(key).is_number_unsigned()) return std::nullopt;
    return settings.at(key).get<std::int64_t>();
  };
  return {set("num_attention_heads"), set("num_key_value_heads")};
}

/// Where each tensor of a model lies.
class LayerPositions {
  using enum LayerRole;

 public:
  explicit LayerPositions(const PreparedModel& model) : model_(model) {
    build_.hasImatrix =
        !model.preparation.imatrix.empty() || !model.preparation.calibration.empty();
    std::int64_t queryWeights = 0;
    std::int64_t valueWeights = 0;
    const std::optional<std::size_t> head = gguf::headOf(model);
    for (const TensorInfo& tensor : model.tensors()) {
      Place& place = places_.emplace_back(specOf(model.catalogue()).of(tensor.name).place);
      const std::string& stored = gguf::storedName(tensor);
      if (stored != tensor.name) place.role = placeOf(stored).role;
      if (head == places_.size() - 1) place.role = Head;
      // llama-quantize takes it for the embedding, and so for the head where those are tied.
      if (stored == "per_layer_token_embd.weight") place.role = isTied(head) ? Head : Embedding;
      if (tensor.shape.size() < 2) continue;
      if (place.role == Query) queryWeights = tensor.elements();
      if (place.role == Value) valueWeights = tensor.elements();
      if (place.role == QueryKeyValue || tensor.name.ends_with("attn_kv_b.weight") ||
          tensor.name.ends_with("attn_qkv_gate.weight")) {
        place.role = Value;
      }
      if (place.role == Value) valueRanks_[place.depth.value_or(0)];
      if (place.role == Down) {
        layerRanks_[place.depth.value_or(0)];
        downRanks_[{place.depth.value_or(0), !place.inExperts}];
      }
      if (place.inExperts) {
        const std::int64_t count = place.expert ? *place.expert + std::int64_t{1} : tensor.shape[0];
        build_.experts = std::max(build_.experts, count);
      }
    }
    for (auto& [depth, rank] : valueRanks_) rank = build_.valueLayers++;
    for (auto& [depth, rank] : layerRanks_) rank = build_.layers++;
    for (int count = 0; auto& [stack, rank] : downRanks_) rank = count++;
    if (valueWeights > 0) build_.queriesPerValue = queryWeights / valueWeights;
    if (const auto [queries, keys] = declaredHeadsOf(model.catalogue()); queries && keys) {
      build_.queriesPerValue = *keys > 0 ? *queries / *keys : 0;
    }
  }

  /// One for each tensor: a type, "keep", or nothing where the default rule keeps it anyway.
  std::vector<TypeName> typesOf(const Mixture& mixture) const {
    std::vector<TypeName> types;
    for (const TensorInfo& tensor : model_.tensors()) {
      const Place& place = places_[types.size()];
      if (!isQuantizable(tensor)) {
        types.emplace_back();
      } else if (gguf::staysFloating(ggufNameFor(tensor), architecture_)) {
        types.emplace_back("keep");
      } else {
        types.push_back(mixture.typeAt(positionOf(tensor, place), build_));
      }
    }
    return types;
  }

 private:
  bool isTied(std::optional<std::size_t> head) const {
    return head && ggufNameFor(model_.tensors()[*head]) == gguf::kEmbedding;
  }

  std::string ggufNameFor(const TensorInfo& tensor) const {
    if (!tensor.exportName.empty()) return tensor.exportName;
    return specOf(model_.catalogue()).ggufNameOf(tensor.name).value_or(tensor.name);
  }

  LayerPosition positionOf(const TensorInfo& tensor, const Place& place) const {
    const int depth = place.depth.value_or(0);
    LayerPosition position{.role = place.role,
                           .count = build_.layers,
                           .inExperts = place.inExperts,
                           .columns = tensor.shape.back()};
    if (const auto layer = layerRanks_.find(depth); layer != layerRanks_.end()) {
      position.index = layer->second;
    }
    if (place.role == Down) position.ordinal = downRanks_.at({depth, !place.inExperts});
    if (place.role == Value) {
      position.index = valueRanks_.at(depth);
      position.count = build_.valueLayers;
    }
    return position;
  }

  const PreparedModel& model_;
  std::string architecture_ = gguf::architectureOf(model_.catalogue());
  std::vector<Place> places_;
  std::map<int, int> valueRanks_;  ///< By depth.
  std::map<int, int> layerRanks_;
  std::map<std::pair<int, bool>, int> downRanks_;  ///< Routed experts come before shared ones.
  Build build_;
};

/// A glob for `name` in which only its first `literal` numbers count.
std::string patternOf(std::string_view name, std::size_t literal) {
  std::string pattern;
  std::size_t numbers = 0;
  for (std::size_t start = 0; start <= name.size();) {
    const std::string_view part = name.substr(start, name.find('.', start) - start);
    if (start > 0) pattern += '.';
    start += part.size() + 1;
    pattern += isNumber(part) && ++numbers > literal ? "*" : exactPattern(part);
  }
  return pattern;
}

/// Where a type searches anyway, searching harder takes thrice the time for little.
OptionalScheme choiceOf(TypeName type) {
  OptionalScheme choice = parseChoice(type);
  if (!choice || searches(*choice)) return choice;
  choice->set(Flag::Search, true);
  return nearestScheme(*choice);
}

/// One rule for all layers, or for all experts of a layer, wherever they agree.
std::vector<Recipe::Rule> rulesFor(const PreparedModel& model, std::span<const TypeName> types,
                                   TypeName usual) {
  const std::vector<TensorInfo>& tensors = model.tensors();
  std::vector<Recipe::Rule> rules;
  std::vector<bool> decided(tensors.size());
  std::set<std::string> tried;
  const auto tryPattern = [&](const std::string& pattern, TypeName type) {
    if (!tried.insert(pattern).second) return false;
    std::vector<std::size_t> matches;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (!patternMatches(pattern, tensors[i].name)) continue;
      if (types[i] != type) return false;
      matches.push_back(i);
    }
    for (const std::size_t i : matches) decided[i] = true;
    rules.push_back({pattern, choiceOf(type)});
    return true;
  };
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (decided[i] || types[i].empty() || types[i] == usual) continue;
    const std::string& name = tensors[i].name;
    if (tryPattern(patternOf(name, 0), types[i]) || tryPattern(patternOf(name, 1), types[i]))
      continue;
    rules.push_back({exactPattern(name), choiceOf(types[i])});
  }
  return rules;
}

}  // namespace

std::span<const std::string_view> presetNames() {
  static const std::vector<std::string_view> names = [] {
    std::vector<std::string_view> all;
    for (const Mixture& mixture : allMixtures()) all.push_back(mixture.name);
    return all;
  }();
  return names;
}

Recipe presetRecipe(std::string_view name, const PreparedModel& model) {
  const std::vector<Mixture> mixtures = allMixtures();
  const auto preset = std::ranges::find(mixtures, presetAmong(presetNames(), name), &Mixture::name);
  if (preset == mixtures.end()) {
    throw SchemeError(fmt::format("there is no preset {}; the presets are {}", inQuotes(name),
                                  fmt::join(presetNames(), ", ")));
  }
  Recipe recipe{.defaultScheme = choiceOf(preset->usual),
                .rules = rulesFor(model, LayerPositions(model).typesOf(*preset), preset->usual),
                .preset = std::string(preset->name)};
  for (Recipe::Rule& rule : recipe.rules) rule.ofPreset = true;
  return recipe;
}

Recipe withPresetMarked(Recipe recipe, const PreparedModel& model) {
  if (presetAmong(presetNames(), recipe.preset).empty()) return recipe;
  const std::vector<Recipe::Rule> written = presetRecipe(recipe.preset, model).rules;
  for (Recipe::Rule& rule : recipe.rules) rule.ofPreset = std::ranges::count(written, rule) > 0;
  return recipe;
}

std::optional<std::uint32_t> presetFileType(const ExportInput& input) {
  const PreparedModel& model = *input.model;
  const LayerPositions places(model);
  const std::string architecture = gguf::architectureOf(model.catalogue());
  for (const Mixture& preset : allMixtures()) {
    if (!input.defaultScheme || input.defaultScheme->type->name != preset.usual) continue;
    const std::vector<TypeName> types = places.typesOf(preset);
    const auto agrees = [&](const ResultPointer& result) {
      const TensorInfo& tensor = model.tensors()[result->tensor];
      const Assignment& assignment = result->assignment;
      const TypeName type = types[result->tensor];
      OptionalScheme asked = assignment.fallbackFrom ? assignment.fallbackFrom : assignment.scheme;
      if (!asked && tensor.packed) asked = tensor.packed->scheme;
      if (type.empty() || !gguf::reasonToLeaveAlone(tensor, architecture).empty()) return true;

      return asked && asked->type->name == type;
    };
    if (std::ranges::all_of(input.results, agrees)) return preset.fileType;
  }
  return std::nullopt;
}

}  // namespace quantscope
