// A folder for ExLlamaV3. It tells a quantized layer by its tensors, so each may have its own rate.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "engine/analysis/assignment.h"
#include "engine/architecture/module_path.h"
#include "engine/io/memory_source.h"
#include "engine/targets/folder/folder_layout.h"
#include "engine/targets/folder/older_settings.h"
#include "engine/targets/folder/quantized_folder.h"
#include "engine/targets/rows.h"
#include "kernels/families/trellis/trellis.h"

namespace quantscope {
namespace {

/// The release of ExLlamaV3 whose files these follow.
constexpr const char* kExl3Version = "1.7.4";
constexpr int kLeastHeadBits = 6;

/// Its plainer architectures. It has more, but renames or rearranges layers in some of those, and
/// looks for those of Gemma3ForCausalLM under a wrong prefix. `./run interop exl3_loader` tries
/// them.
constexpr std::string_view kExl3Classes[] = {
    "ApertusForCausalLM",    "ArceeForCausalLM",   "Cohere2ForCausalLM",  "CohereForCausalLM",
    "Ernie4_5_ForCausalLM",  "Exaone4ForCausalLM", "Gemma2ForCausalLM",   "LlamaForCausalLM",
    "Ministral3ForCausalLM", "MistralForCausalLM", "MixtralForCausalLM",  "Olmo3ForCausalLM",
    "Qwen2ForCausalLM",      "Qwen3ForCausalLM",   "Qwen3MoeForCausalLM", "SeedOssForCausalLM",
    "SmolLM3ForCausalLM"};

/// It has gpt-oss too, but a trellis rotates the gate's rows together with those between them.
constexpr ExpertForm kExl3Experts[] = {
    {.modelTypes = "qwen3_moe qwen3_5_moe qwen3_5_moe_text qwen3_vl_moe"}};

std::vector<FolderArray> exl3Arrays(const TensorInfo& tensor, const Fit& fit, DataType /*type*/) {
  const Layout layout(fit.scheme, fit.matrix);
  const auto [outputs, inputs] = trellis::paddedOf(fit.matrix);
  const std::string module(moduleOf(tensor.name));
  const std::int64_t side = trellis::kSide;
  return {
      planeArray(module + ".trellis", DataType::I16,
                 {inputs / side, outputs / side, side * fit.scheme.type->bits}, layout, "trellis"),
      planeArray(module + ".suh", DataType::F16, {inputs}, layout, "suh"),
      planeArray(module + ".svh", DataType::F16, {outputs}, layout, "svh"),
      planeArray(module + ".mul1", DataType::I32, {}, layout, "codebook")};
}

/// ExLlamaV3 reads the first spelling of a type, and GPTQModel the second.
nlohmann::ordered_json storageOf(const ArraySpec& array) {
  return {{"shape", array.shape},
          {"n_bytes", array.bytes},
          {"dtype", "torch." + array.typeName},
          {"torch_dtype", array.typeName}};
}

class Exl3 : public QuantizedFolder {
 public:
  using QuantizedFolder::QuantizedFolder;

  Assignment assignLayer(const TensorInfo& tensor, const Scheme& wanted) const override {
    if (const std::string_view reason = whyNotTrellis(tensor); !reason.empty()) {
      return keptAssignment(tensor, std::string(reason));
    }
    const bool widens = isHead(tensor) && wanted.type->bits < kLeastHeadBits;
    Assignment assignment = assignScheme(
        tensor, widens ? parseScheme(fmt::format("trellis{}", kLeastHeadBits)) : wanted);
    if (assignment.fallbackFrom)
      return asFallback(keptAssignment(tensor, {}), wanted, assignment.reason);
    if (widens)
      assignment.reason = fmt::format("the output head gets {} bits or more", kLeastHeadBits);
    return assignment;
  }

  std::vector<std::string> runtimes(const ExportInput& input) const override {
    const std::optional<ModelConfig>& config = source().config;
    if (!config || std::ranges::count(kExl3Classes, config->className) == 0) return {};
    // It refuses routers whose weights do not add up to one, and wants EXAONE's pattern as "LLLG".
    const nlohmann::json& settings = *config->values;
    if (settingAt(settings, "/norm_topk_prob") == false ||
        (config->modelType == "exaone4" &&
         settingAt(settings, "/sliding_window_pattern").is_number())) {
      return {};
    }
    return Arrangement::runtimes(input);
  }

  std::vector<std::string> untriedRuntimes(const ExportInput& input) const override {
    return runtimes(input);
  }

  /// Its kernel runs one projection of all of a layer's routed experts at one rate.
  void fuseExperts(Contents& contents) const {
    std::map<std::string, std::size_t> sets;
    for (StoredTensor& tensor : contents.tensors) {
      const std::string& name = tensor.info.name;
      const TensorSpec own = spec().of(name);
      if (!own.place.expert || !own.whyFloat.empty()) continue;
      const std::string_view module = moduleOf(name);
      const std::string stack =
          name.substr(0, name.find(".experts.")).append(module.substr(module.rfind('.')));
      tensor.info.fusedSet = sets.emplace(stack, sets.size()).first->second;
    }
  }

  std::int64_t mostOverhead(const PreparedModel& /*model*/) const override {
    constexpr int kArrays = 4;
    constexpr std::int64_t kPerListedArray = 400;
    std::int64_t listing = 0;
    for (const TensorInfo& tensor : source().model->tensors()) {
      const std::int64_t layers =
          tensor.shape.size() == 2 ? 1 : std::ssize(source().stacks.piecesOf(tensor, true));
      listing += layers * (kArrays + 2) * (std::ssize(tensor.name) + kPerListedArray);
    }
    return mostFolderOverhead(source(), kArrays, 0) + listing;
  }

  ExportLayout layOut(const ExportInput& input, Task& task) const override {
    requireQuantized(input);
    nlohmann::ordered_json config = settingsOf(input);
    ModelConfig::Changes changes = declaring(config.dump());
    changes.merge(spelledOutSettingsOf(source()));
    for (const ResultPointer& result : input.results) {
      if (!result->assignment.scheme) continue;
      TensorInfo tensor = input.model->tensors()[result->tensor];
      const auto list = [&](const TensorInfo& layer) {
        config["tensor_storage"][std::string(moduleOf(layer.name))] =
            listingOf(layer, {result->fit->scheme, {layer.shape[0], layer.shape[1]}});
      };
      const auto pieces = source().stacks.piecesOf(tensor, true);
      for (const ExpertPiece& piece : pieces) list({.name = piece.name, .shape = piece.shape});
      tensor.name = spec().unwrapped(tensor.name);
      if (pieces.empty()) list(tensor);
    }
    const std::string text = config.dump(2, ' ', false, nlohmann::json::error_handler_t::replace);
    return layOutFolder(input, source(), changes, exl3Arrays, task,
                        {{"quantization_config.json", inMemory(text + "\n")}});
  }

 private:
  bool isHead(const TensorInfo& tensor) const {
    return spec().of(tensor.name).place.role == LayerRole::Head;
  }

  /// Null if the layer has none.
  const TensorInfo* biasOf(const TensorInfo& weight) const {
    const Model& model = *source().model;
    for (const std::string& name : {weight.name, spec().wrapperPrefix() + weight.name}) {
      if (const auto bias = model.find(std::string(moduleOf(name)) + ".bias"))
        return &model.tensors()[*bias];
    }
    return nullptr;
  }

  std::string_view whyNotTrellis(const TensorInfo& tensor) const {
    const TensorSpec own = layerOf(tensor);
    if (!own.whyFloat.empty() && !isHead(tensor)) return own.whyFloat;
    if (!isLayerMatrix(tensor)) {
      return "ExLlamaV3 quantizes only layers that have a matrix of their own";
    }
    const LayerRole role = own.place.role;
    if (role == LayerRole::QueryKeyValue || (role == LayerRole::GateUp && !own.place.expert)) {
      return "ExLlamaV3 splits this layer, and can do so only if it is not quantized";
    }
    if (own.besideDecoder) return "only the decoder's layers are quantized for ExLlamaV3";
    if (tensor.shape[0] % trellis::kRotation != 0 && biasOf(tensor) != nullptr) {
      return "ExLlamaV3 would need its bias padded to a multiple of 128";
    }
    return {};
  }

  nlohmann::ordered_json settingsOf(const ExportInput& input) const {
    double bits = 0;
    double weights = 0;
    int headBits = 16;
    for (const ResultPointer& result : input.results) {
      const OptionalScheme& scheme = result->assignment.scheme;
      const TensorInfo& tensor = input.model->tensors()[result->tensor];
      if (scheme && isHead(tensor)) {
        headBits = scheme->type->bits;
      } else if (scheme) {
        bits += static_cast<double>(scheme->type->bits * tensor.elements());
        weights += static_cast<double>(tensor.elements());
      }
    }
    return {{"quant_method", "exl3"},
            {"version", kExl3Version},
            {"bits", weights > 0 ? std::round(100 * bits / weights) / 100 : 16},
            {"head_bits", headBits},
            {"codebook", "mul1"},
            {"out_scales", "always"}};
  }

  nlohmann::ordered_json listingOf(const TensorInfo& tensor, const Fit& fit) const {
    nlohmann::ordered_json stored;
    for (const FolderArray& array : exl3Arrays(tensor, fit, source().type)) {
      stored[array.spec.key] = storageOf(array.spec);
    }
    if (const TensorInfo* bias = biasOf(tensor)) {
      stored[spec().unwrapped(bias->name)] =
          storageOf({"", std::string(toString(bias->type)), bias->shape, bias->readableBytes()});
    }
    return {{"stored_tensors", std::move(stored)},
            {"quant_format", "exl3"},
            {"bits_per_weight", fit.scheme.type->bits},
            {"mul1_multiplier", trellis::kMul1}};
  }
};

Arranged arrangeForExl3(const std::shared_ptr<const Model>& source, Task& task) {
  const auto arrangement =
      std::make_shared<const Exl3>(openSourceFolder(source, task, kExl3Experts));
  Contents contents = contentsOf(arrangement->source().model);
  arrangement->fuseExperts(contents);
  return {std::move(contents), arrangement, arrangement->source().notices};
}

}  // namespace

Target exl3Target() {
  return {.name = "exl3",
          .summary = "A folder with trellis-coded layers, for ExLlamaV3",
          .runtimes = "ExLlamaV3",
          .candidates = {"trellis4", "trellis1", "trellis2", "trellis3", "trellis5", "trellis6",
                         "trellis7", "trellis8"},
          .refusal = [](const Scheme& scheme) -> std::string {
            return isTrellis(scheme) ? "" : "it has only trellis1 to trellis8";
          },
          .modelRefusal = transformersRefusal,
          .arrange = arrangeForExl3};
}

}  // namespace quantscope
