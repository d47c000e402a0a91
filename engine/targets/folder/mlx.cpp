// A folder for mlx-lm, in MLX's affine mode. Each module may have its own width and group size.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>

#include "engine/analysis/assignment.h"
#include "engine/architecture/module_path.h"
#include "engine/targets/folder/folder_layout.h"
#include "engine/targets/folder/mlx_lm.h"
#include "engine/targets/folder/older_settings.h"
#include "engine/targets/folder/quantized_folder.h"
#include "engine/targets/rows.h"

namespace quantscope {
namespace {

constexpr std::array kMlxGroups{128, 64, 32};

/// mlx-lm runs each projection of a layer's routed experts from one stack.
constexpr ExpertForm kMlxExperts[] = {
    {.modelTypes = "gpt_oss",
     .pieces = ExpertForm::Pieces::Stacks,
     .cutsKept = true,
     .interleaves = true},
    {.modelTypes = "llama4", .pieces = ExpertForm::Pieces::Stacks, .cutsKept = true},
    {.modelTypes = "granitemoe granitemoehybrid olmoe qwen2_moe qwen3_moe qwen3_5_moe qwen3_vl_moe",
     .pieces = ExpertForm::Pieces::Stacks,
     .cutsKept = true,
     .module = "switch_mlp"}};

std::vector<FolderArray> mlxArrays(const TensorInfo& tensor, const Fit& fit, DataType type) {
  const Layout layout(fit.scheme, fit.matrix);
  const std::string module(moduleOf(tensor.name));
  std::vector words = tensor.shape;
  std::vector groups = tensor.shape;
  words.back() = fit.matrix.columns * fit.scheme.type->bits / 32;
  groups.back() = layout.blocksPerRow();
  return {planeArray(tensor.name, DataType::U32, words, layout, "codes"),
          planeArray(module + ".scales", type, groups, layout, "scales"),
          planeArray(module + ".biases", type, groups, layout, "offsets")};
}

/// For a checkpoint that has a matrix for each expert.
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

  Assignment assignLayer(const TensorInfo& tensor, const Scheme& wanted) const override {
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
    if (!config || !isKnownToMlxLm(*config) || !mlxLmDepartureFrom(*config).empty()) return {};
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
    changes.merge(spelledOutSettingsOf(source()));
    return layOutFolder(input, source(), changes, mlxArrays, task, {}, stacks_);
  }

 private:
  std::string_view whyKept(const TensorInfo& tensor) const {
    const TensorSpec own = layerOf(tensor);
    const bool isVocabulary =
        own.place.role == LayerRole::Embedding || own.place.role == LayerRole::Head;
    if (!own.whyFloat.empty() && !isVocabulary) return own.whyFloat;
    if (own.besideDecoder || !isLayerMatrix(tensor))
      return "only the decoder's matrices are quantized for mlx-lm";
    return {};
  }

  /// The commonest scheme, and a member for each module that has another.
  nlohmann::ordered_json settingsOf(const ExportInput& input) const {
    std::map<std::string, nlohmann::ordered_json> modules;
    for (const ResultPointer& result : input.results) {
      if (!result->assignment.scheme) continue;
      const TensorInfo& tensor = input.model->tensors()[result->tensor];
      const auto pieces = source().stacks.piecesOf(tensor, true);
      for (const ExpertPiece& piece : pieces)
        modules[std::string(moduleOf(piece.name))] = mlxGroupsOf(*result->assignment.scheme);
      if (!pieces.empty()) continue;
      const auto stack = stacks_.find(result->tensor);
      const std::string name = spec().unwrapped(tensor.name);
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
  const auto arrangement =
      std::make_shared<const MlxFolder>(openSourceFolder(source, task, kMlxExperts));
  Contents contents = contentsOf(arrangement->source().model);
  arrangement->markStacks(contents);
  const SourceFolder& folder = arrangement->source();
  std::vector<std::string> notices = folder.notices;
  if (const std::string how = folder.config ? mlxLmDepartureFrom(*folder.config) : "";
      !how.empty()) {
    notices.push_back(
        fmt::format("mlx-lm {}; it would load the export but give other outputs than transformers, "
                    "and is not named as a runtime",
                    how));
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
