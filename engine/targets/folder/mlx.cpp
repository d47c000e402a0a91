// A folder for mlx-lm, in MLX's affine mode. Each module may have its own width and group size.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>

#include "engine/analysis/assignment.h"
#include "engine/architecture/module_path.h"
#include "engine/targets/folder/folder_layout.h"
#include "engine/targets/folder/quantized_folder.h"
#include "engine/targets/rows.h"

namespace quantscope {
namespace {

constexpr std::array kMlxGroups{128, 64, 32};

/// mlx-lm names their layers as the checkpoint does, but for routed experts.
/// `./run interop int_folders` tries each.
constexpr std::string_view kMlxTypes[] = {
    "gemma2", "gemma3_text", "granite", "llama",     "mistral", "mixtral",   "olmo2",
    "olmoe",  "phi3",        "qwen2",   "qwen2_moe", "qwen3",   "qwen3_moe", "smollm3"};

/// Those of them in which it passes over a rope scaling.
constexpr std::string_view kTypesOfPlainRope[] = {"gemma2", "mixtral", "qwen2_moe", "qwen3_moe"};

std::vector<FolderArray> mlxArrays(const TensorInfo& tensor, const Fit& fit, DataType type) {
  const Layout layout(fit.scheme, fit.matrix);
  const std::string module(moduleOf(tensor.name));
  const auto [rows, columns] = fit.matrix;
  return {planeArray(tensor.name, DataType::U32, {rows, columns * fit.scheme.type->bits / 32},
                     layout, "codes"),
          planeArray(module + ".scales", type, {rows, layout.blocksPerRow()}, layout, "scales"),
          planeArray(module + ".biases", type, {rows, layout.blocksPerRow()}, layout, "offsets")};
}

/// mlx-lm runs each projection of a layer's routed experts from one stack.
StackPlaces switchLayersOf(const Model& model) {
  const std::map<std::string_view, std::string_view> projections{
      {"w1", "gate_proj"},        {"w2", "down_proj"},        {"w3", "up_proj"},
      {"gate_proj", "gate_proj"}, {"down_proj", "down_proj"}, {"up_proj", "up_proj"}};
  const ModelSpec& spec = specOf(model.catalogue());
  StackPlaces places;
  std::map<std::string, std::int64_t> counts;
  for (std::size_t i = 0; i < model.tensors().size(); ++i) {  // Expert 2 comes before expert 10.
    const std::string name = spec.unwrapped(model.tensors()[i].name);
    const std::size_t experts = name.find(".experts.");
    const std::string_view module = moduleOf(name);
    const auto projection = projections.find(module.substr(module.rfind('.') + 1));
    if (experts == name.npos || projection == projections.end() || !name.ends_with(".weight"))
      continue;
    const std::string stack =
        fmt::format("{}.switch_mlp.{}", name.substr(0, experts), projection->second);
    places[i] = {stack, counts[stack]++};
  }
  for (auto& [tensor, place] : places) place.count = counts[place.module];
  return places;
}

nlohmann::ordered_json mlxGroupsOf(const Scheme& scheme) {
  return {{"group_size", scheme.blockSize}, {"bits", scheme.type->bits}, {"mode", "affine"}};
}

/// Null if the config lacks it.
nlohmann::json settingAt(const nlohmann::json& config, const std::string& path) {
  const nlohmann::json::json_pointer pointer(path);
  return config.contains(pointer) ? config.at(pointer) : nlohmann::json();
}

bool losesRopeScaling(const ModelConfig& config) {
  if (std::ranges::count(kTypesOfPlainRope, config.modelType) == 0) return false;
  constexpr std::array kPaths{"/rope_scaling/rope_type", "/rope_scaling/type",
                              "/rope_parameters/rope_type"};
  return std::ranges::any_of(kPaths, [&](const char* path) {
    const nlohmann::json type = settingAt(*config.values, path);
    return type.is_string() && type != "default";
  });
}

/// transformers 5 saves some settings under new names. mlx-lm still reads the old ones, and takes a
/// default without a word where they are missing.
ModelConfig::Changes olderSettingsOf(const nlohmann::json& config) {
  const auto valueAt = [&](const std::string& path) { return settingAt(config, path); };
  ModelConfig::Changes changes;
  const auto supply = [&](const std::string& key, const nlohmann::json& value) {
    if (valueAt("/" + key).is_null() && !value.is_null())
      changes[key] = value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  };
  const auto copy = [&](const std::string& from, const std::string& key) {
    supply(key, valueAt(from));
  };
  for (const std::string rope : {"/rope_parameters", "/rope_parameters/full_attention"}) {
    copy(rope + "/rope_theta", "rope_theta");
    copy(rope + "/partial_rotary_factor", "partial_rotary_factor");
    const nlohmann::json type = valueAt(rope + "/rope_type");
    if (!type.is_string() || type == "default") continue;
    nlohmann::json scaling = valueAt(rope);
    scaling["type"] = type;  // Its Phi-3 knows no other name.
    supply("rope_scaling", scaling);
  }
  copy("/rope_parameters/sliding_attention/rope_theta", "rope_local_base_freq");
  copy("/_sliding_window_pattern", "sliding_window_pattern");
  if (valueAt("/model_type") == "qwen3_moe") copy("/num_local_experts", "num_experts");
  return changes;
}

class MlxFolder : public QuantizedFolder {
 public:
  explicit MlxFolder(SourceFolder folder)
      : QuantizedFolder(std::move(folder)), stacks_(switchLayersOf(*source().model)) {}

  /// The experts of one stack share a scheme.
  void markStacks(Contents& contents) const {
    std::map<std::string_view, std::size_t> sets;
    for (const auto& [tensor, place] : stacks_)
      contents.tensors[tensor].info.fusedSet =
          sets.emplace(place.module, sets.size()).first->second;
  }

  Assignment assign(const TensorInfo& tensor, const Scheme& wanted) const override {
    if (const std::string_view reason = whyKept(tensor); !reason.empty()) {
      return keptAssignment(tensor, std::string(reason));
    }
    Scheme scheme = wanted;
    scheme.set(Flag::Asymmetric, true);
    scheme.scale = modelScaleType();
    const std::int64_t columns = tensor.shape[1];
    const auto* const size = std::ranges::find_if(
        kMlxGroups, [&](int each) { return each <= wanted.blockSize && columns % each == 0; });
    if (size != kMlxGroups.end()) scheme.blockSize = *size;
    Assignment assignment =
        size == kMlxGroups.end() ? keptAssignment(tensor, {}) : assignScheme(tensor, scheme);
    if (columns % wanted.blockSize != 0) {
      return asFallback(
          std::move(assignment), wanted,
          fmt::format("groups of {} do not divide rows of {}", wanted.blockSize, columns));
    }
    if (assignment.scheme && scheme != wanted)
      assignment.reason = "MLX stores a scale and an offset, in the model's type";
    return assignment;
  }

  std::vector<std::string> runtimes(const ExportInput& input) const override {
    const std::optional<ModelConfig>& config = source().config;
    const bool isKnown =
        config && config->isCausalLm() && std::ranges::count(kMlxTypes, config->modelType) > 0;
    if (!isKnown || losesRopeScaling(*config)) return {};
    return Arrangement::runtimes(input);
  }

  std::int64_t mostOverhead(const PreparedModel& /*model*/) const override {
    return mostFolderOverhead(source(), 3, 0);
  }

  ExportLayout layOut(const ExportInput& input, Task& task) const override {
    requireQuantized(input);
    const std::string settings =
        settingsOf(input).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    ModelConfig::Changes changes = declaring(settings);
    changes["quantization"] = settings;
    changes.merge(olderSettingsOf(*source().config->values));
    // Where the config is silent, mlx-lm and transformers may assume differently.
    if (!source().config->tiesEmbeddings)
      changes["tie_word_embeddings"] = hasOwnHead() ? "false" : "true";
    return layOutFolder(input, source(), changes, mlxArrays, task, {}, stacks_);
  }

 private:
  std::string_view whyKept(const TensorInfo& tensor) const {
    const TensorSpec own = spec().of(tensor.name);
    const bool isVocabulary =
        own.place.role == LayerRole::Embedding || own.place.role == LayerRole::Head;
    if (!own.whyFloat.empty() && !isVocabulary) return own.whyFloat;
    if (own.besideDecoder || tensor.shape.size() != 2 || !tensor.name.ends_with(".weight"))
      return "only the decoder's matrices are quantized for mlx-lm";
    return {};
  }

  bool hasOwnHead() const {
    return std::ranges::any_of(source().model->tensors(), [&](const TensorInfo& tensor) {
      return spec().of(tensor.name).place.role == LayerRole::Head;
    });
  }

  /// The commonest scheme, and a member for each module that has another.
  nlohmann::ordered_json settingsOf(const ExportInput& input) const {
    std::map<std::string, nlohmann::ordered_json> modules;
    for (const ResultPointer& result : input.results) {
      if (!result->assignment.scheme) continue;
      const auto stack = stacks_.find(result->tensor);
      const std::string name = spec().unwrapped(input.model->tensors()[result->tensor].name);
      const std::string module(stack != stacks_.end() ? stack->second.module : moduleOf(name));
      modules[module] = mlxGroupsOf(*result->assignment.scheme);
    }
    std::map<nlohmann::ordered_json, int> uses;
    for (const auto& [module, own] : modules) ++uses[own];
    const nlohmann::ordered_json usual =
        std::ranges::max_element(uses, {}, [](const auto& use) { return use.second; })->first;
    nlohmann::ordered_json settings = usual;
    for (const auto& [module, own] : modules) {
      if (own != usual) settings[module] = own;
    }
    return settings;
  }

  StackPlaces stacks_;
};

Arranged arrangeForMlx(const std::shared_ptr<const Model>& source, Task& task) {
  const auto arrangement = std::make_shared<const MlxFolder>(openSourceFolder(source, task));
  Contents contents = contentsOf(arrangement->source().model);
  arrangement->markStacks(contents);
  const SourceFolder& folder = arrangement->source();
  std::vector<std::string> notices = folder.notices;
  if (folder.config && losesRopeScaling(*folder.config)) {
    notices.emplace_back(
        "mlx-lm does not apply the rope scaling of this family, so it would run another model than "
        "the config describes, and is not named as a runtime");
  }
  return {std::move(contents), arrangement, std::move(notices)};
}

std::string mlxRefusal(const Scheme& scheme) {
  if (scheme.type->family != "Integer" || scheme.type->bits == 7)
    return "it has only int2 to int6, and int8";
  const bool fits = std::ranges::count(kMlxGroups, scheme.blockSize) > 0;
  return fits ? "" : "it has a scale for each 32, 64 or 128 weights";
}

}  // namespace

Target mlxTarget() {
  return {.name = "mlx",
          .summary = "A folder with integer layers and embeddings, in any mixture, for Apple's MLX",
          .runtimes = "mlx-lm",
          .candidates = {"int4:b64:asym", "int4:asym", "int4:b128:asym", "int2:asym",
                         "int3:b64:asym", "int5:b64:asym", "int6:b64:asym", "int8:b64:asym"},
          .refusal = mlxRefusal,
          .modelRefusal = linearLayersRefusal,
          .arrange = arrangeForMlx};
}

}  // namespace quantscope
