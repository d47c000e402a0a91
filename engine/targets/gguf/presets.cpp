// The mixtures give each tensor the type that llama-quantize b9222 gives it, in the function
// llama_tensor_get_type of llama.cpp.

#include "engine/targets/gguf/presets.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "engine/architecture/hyperparameters.h"
#include "engine/architecture/model_spec.h"
#include "engine/architecture/module_path.h"
#include "engine/recipe/default_rule.h"
#include "engine/targets/gguf/tensor_rules.h"
#include "engine/targets/target.h"
#include "engine/text.h"
#include "kernels/schemes/traits.h"

namespace quantscope {
namespace {

using enum LayerRole;

/// What the mixtures ask of a whole model.
struct Build {
  int layers = 0;
  int valueLayers = 0;  ///< Fewer, where some layers have no attention.
  std::int64_t experts = 0;
  std::int64_t queriesPerValue = 1;
  bool hasImatrix = false;
};

/// A tensor is in layer `index` of the `count` that have its role.
struct LayerPosition {
  LayerRole role = Other;
  int index = 0;
  int count = 0;

  bool isInFirst(int parts) const { return index < count / parts; }

  /// The first and last eighth, and every third layer between them.
  bool isFavoured() const {
    return isInFirst(8) || index >= 7 * std::int64_t{count} / 8 || (index - count / 8) % 3 == 2;
  }
};

using Type = std::string_view;

struct Preset {
  std::string_view name;
  std::uint32_t fileType = 0;
  Type usual;
  /// A better type for the tensor, or nothing.
  Type (*raised)(const LayerPosition&, const Build&) = [](const LayerPosition&, const Build&) {
    return Type();
  };
};

Type raisedForQ3KM(const LayerPosition& position, const Build& /*build*/) {
  if (position.role == Value) return position.index < 2 ? "q5_k" : "q4_k";
  if (position.role == Down) return position.isInFirst(16) ? "q5_k" : "q4_k";
  return position.role == AttentionOutput ? "q4_k" : "";
}

Type raisedForIq4Xs(const LayerPosition& position, const Build& build) {
  if (position.role == Value && build.queriesPerValue >= 4) return "q5_k";
  return position.role == Down && position.isInFirst(8) && !build.hasImatrix ? "q5_k" : "";
}

Type raisedForSmall(const LayerPosition& position, const Build& /*build*/) {
  if (position.role == Value && position.index < 4) return "q5_k";
  return position.role == Down && position.isInFirst(8) ? "q5_k" : "";
}

Type raisedForMedium(const LayerPosition& position, const Build& /*build*/) {
  return (position.role == Value || position.role == Down) && position.isFavoured() ? "q6_k" : "";
}

constexpr auto kPresets = std::to_array<Preset>({
    {"Q3_K_M", 12, "q3_k", raisedForQ3KM},
    {"IQ4_XS", 30, "iq4_xs", raisedForIq4Xs},
    {"Q4_K_S", 14, "q4_k", raisedForSmall},
    {"Q4_K_M", 15, "q4_k", raisedForMedium},
    {"Q5_K_M", 17, "q5_k", raisedForMedium},
    {"Q6_K", 18, "q6_k"},
    {"Q8_0", 7, "q8_0"},
});

Type typeFor(const Preset& preset, const LayerPosition& position, const Build& build) {
  if (position.role == Head) {
    return preset.usual == "q8_0" ? "q8_0" : "q6_k";
  }
  // Beside eight experts, or in the 80 layers of a 70B model, these tensors cost next to nothing.
  if (build.experts == 8) {
    if (position.role == Value || position.role == Key) return "q8_0";
    if (position.role == AttentionOutput && parseScheme(preset.usual).type->bits < 5) return "q5_k";
  }
  const Type raised = preset.raised(position, build);
  const Type type = raised.empty() ? preset.usual : raised;
  const bool is70B = build.layers == 80 && build.queriesPerValue > 1;
  return is70B && position.role == Value && (type == "q3_k" || type == "q4_k") ? "q5_k" : type;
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
 public:
  explicit LayerPositions(const PreparedModel& model) : model_(model) {
    build_.hasImatrix =
        !model.preparation.imatrix.empty() || !model.preparation.calibration.empty();
    std::int64_t queryWeights = 0;
    std::int64_t valueWeights = 0;
    const std::optional<std::size_t> head = gguf::headOf(model);
    for (const TensorInfo& tensor : model.tensors()) {
      Place& place = places_.emplace_back(specOf(model.catalogue()).of(tensor.name).place);
      if (head == places_.size() - 1) place.role = Head;
      if (tensor.shape.size() < 2) continue;
      if (place.role == Query) queryWeights = tensor.elements();
      if (place.role == Value) valueWeights = tensor.elements();
      if (place.role == QueryKeyValue || tensor.name.ends_with("attn_kv_b.weight") ||
          tensor.name.ends_with("attn_qkv_gate.weight")) {
        place.role = Value;
      }
      if (place.role == Value) valueRanks_[place.depth.value_or(0)];
      if (place.role == Down) layerRanks_[place.depth.value_or(0)];
      if (place.inExperts) {
        const std::int64_t count = place.expert ? *place.expert + std::int64_t{1} : tensor.shape[0];
        build_.experts = std::max(build_.experts, count);
      }
    }
    for (auto& [depth, rank] : valueRanks_) rank = build_.valueLayers++;
    for (auto& [depth, rank] : layerRanks_) rank = build_.layers++;
    if (valueWeights > 0) build_.queriesPerValue = queryWeights / valueWeights;
    if (const auto [queries, keys] = declaredHeadsOf(model.catalogue()); queries && keys) {
      build_.queriesPerValue = *keys > 0 ? *queries / *keys : 0;
    }
  }

  /// One for each tensor: a type, "keep", or nothing where the default rule keeps it anyway.
  std::vector<Type> typesOf(const Preset& preset) const {
    std::vector<Type> types;
    for (const TensorInfo& tensor : model_.tensors()) {
      const Place& place = places_[types.size()];
      if (!isQuantizable(tensor)) {
        types.emplace_back();
      } else if (gguf::staysFloating(
                     specOf(model_.catalogue()).ggufNameOf(tensor.name).value_or(tensor.name),
                     architecture_)) {
        types.emplace_back("keep");
      } else {
        types.push_back(typeFor(preset, positionOf(place), build_));
      }
    }
    return types;
  }

 private:
  LayerPosition positionOf(const Place& place) const {
    const int depth = place.depth.value_or(0);
    if (place.role == Value) return {Value, valueRanks_.at(depth), build_.valueLayers};
    if (place.role == Down) return {Down, layerRanks_.at(depth), build_.layers};
    return {place.role};
  }

  const PreparedModel& model_;
  std::string architecture_ = gguf::architectureOf(model_.catalogue());
  std::vector<Place> places_;
  std::map<int, int> valueRanks_;  ///< By depth.
  std::map<int, int> layerRanks_;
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
OptionalScheme choiceOf(Type type) {
  OptionalScheme choice = parseChoice(type);
  if (choice && !searches(*choice)) choice->set(Flag::Search, true);
  return choice;
}

/// One rule for all layers, or for all experts of a layer, wherever they agree.
std::vector<Recipe::Rule> rulesFor(const PreparedModel& model, std::span<const Type> types,
                                   Type usual) {
  const std::vector<TensorInfo>& tensors = model.tensors();
  std::vector<Recipe::Rule> rules;
  std::vector<bool> decided(tensors.size());
  std::set<std::string> tried;
  const auto tryPattern = [&](const std::string& pattern, Type type) {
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
  static constexpr auto kNames = [] {
    std::array<std::string_view, kPresets.size()> names;
    std::ranges::transform(kPresets, names.begin(), &Preset::name);
    return names;
  }();
  return kNames;
}

Recipe presetRecipe(std::string_view name, const PreparedModel& model) {
  const auto* const preset = std::ranges::find(
      kPresets, lowerCased(name), [](const Preset& any) { return lowerCased(any.name); });
  if (preset == kPresets.end()) {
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
  if (recipe.preset.empty()) return recipe;
  const std::vector<Recipe::Rule> written = presetRecipe(recipe.preset, model).rules;
  for (Recipe::Rule& rule : recipe.rules) rule.ofPreset = std::ranges::count(written, rule) > 0;
  return recipe;
}

std::optional<std::uint32_t> presetFileType(const ExportInput& input) {
  const PreparedModel& model = *input.model;
  const LayerPositions places(model);
  const std::string architecture = gguf::architectureOf(model.catalogue());
  for (const Preset& preset : kPresets) {
    if (!input.defaultScheme || input.defaultScheme->type->name != preset.usual) continue;
    const std::vector<Type> types = places.typesOf(preset);
    const auto agrees = [&](const ResultPointer& result) {
      const TensorInfo& tensor = model.tensors()[result->tensor];
      const Assignment& assignment = result->assignment;
      const Type type = types[result->tensor];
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
