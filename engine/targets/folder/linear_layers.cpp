#include "engine/targets/folder/linear_layers.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>
#include <utility>

#include "engine/architecture/place.h"
#include "engine/io/json_file.h"
#include "engine/io/text.h"

namespace quantscope {
namespace {

constexpr std::string_view kWeight = ".weight";

constexpr const char* kNeedsConfig =
    "has no config.json beside its weights, without which transformers cannot load an export; open "
    "the model's whole folder, or export it as simulated";

/// Lookup tables whose names do not say so. Taking a linear layer for one only keeps it.
constexpr std::string_view kTables[] = {"wte",
                                        "wpe",
                                        "w",
                                        "shared",
                                        "codebook",
                                        "position_bias",
                                        "query_feat",
                                        "iou_token",
                                        "mask_tokens",
                                        "relative_attention_bias",
                                        "bias_values",
                                        "patterns",
                                        "position_encoding",
                                        "reference_points"};

/// A tied head is absent from the file, yet the config has to name it.
constexpr std::pair<std::string_view, std::string_view> kOtherHeads[] = {
    {"albert", "predictions.decoder"},
    {"bert", "cls.predictions.decoder"},
    {"biogpt", "output_projection"},
    {"camembert", "lm_head.decoder"},
    {"deberta", "cls.predictions.decoder"},
    {"deberta-v2", "cls.predictions.decoder"},
    {"distilbert", "vocab_projector"},
    {"electra", "generator_lm_head"},
    {"esm", "lm_head.decoder"},
    {"gpt_neox", "embed_out"},
    {"modernbert", "decoder"},
    {"mpnet", "lm_head.decoder"},
    {"roberta", "lm_head.decoder"},
    {"whisper", "proj_out"},
    {"xlm-roberta", "lm_head.decoder"}};

bool isModuleMatrix(const TensorInfo& tensor) {
  return tensor.shape.size() == 2 && tensor.name.ends_with(kWeight);
}

}  // namespace

std::string moduleOf(const TensorInfo& weight) {
  return weight.name.substr(0, weight.name.size() - kWeight.size());
}

std::string_view whyNotLinear(const TensorInfo& tensor) {
  if (!isModuleMatrix(tensor)) return "the runtime quantizes only linear layers";
  const std::string module = lowerCased(moduleOf(tensor));
  const LayerRole role = placeOf(tensor.name).role;
  const auto isHead = [&](const auto& head) { return module == head.second; };
  if (role == LayerRole::Head || std::ranges::any_of(kOtherHeads, isHead)) {
    return "the runtime expects the output head unquantized";
  }
  if (role == LayerRole::Router || module.ends_with("_expert_gate")) {
    return "the runtime expects routers unquantized";
  }
  // Several tables may form a list, as in "embed_tokens.3".
  std::string_view stem = module;
  if (const std::size_t end = stem.find_last_not_of("0123456789");
      end != stem.npos && stem[end] == '.') {
    stem = stem.substr(0, end);
  }
  const std::string_view leaf = stem.substr(stem.rfind('.') + 1);
  if (leaf.find("emb") != leaf.npos || std::ranges::count(kTables, leaf) > 0 ||
      module.find("emb.") != module.npos) {
    return "the runtime does not quantize embeddings";
  }
  return {};
}

bool usesConv1d(const Catalogue& model) {
  // Queries, keys and values lie side by side there. Other models have a linear layer of that name.
  return std::ranges::any_of(model.tensors, [](const TensorInfo& tensor) {
    return tensor.name.ends_with(".c_attn.weight") && tensor.shape.size() == 2 &&
           (tensor.shape[1] > tensor.shape[0] || tensor.rearranged == "transposed");
  });
}

std::string patternFor(std::string_view text) {
  std::string pattern;
  for (const char c : text) {
    if (std::string_view(R"(\.^$*+?()[]{}|)").find(c) != std::string_view::npos) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

std::vector<std::string> keptModules(const Analyzed& analyzed, const SourceFolder& source) {
  std::vector<std::string> modules;
  for (const ResultPointer& result : analyzed.results) {
    const TensorInfo& tensor = analyzed.model->tensors()[result->tensor];
    if (!result->assignment.scheme && isModuleMatrix(tensor)) modules.push_back(moduleOf(tensor));
  }
  const auto addHead = [&](std::string_view name) {
    if (std::ranges::count(modules, name) == 0) modules.emplace_back(name);
  };
  addHead("lm_head");  // Also what transformers renames some of the others to.
  for (const auto& [modelType, name] : kOtherHeads) {
    if (source.config && source.config->modelType == modelType) addHead(name);
  }
  return modules;
}

std::string transformersRefusal(const Catalogue& model) {
  for (const char* format : {"gguf", "keras", "uniq", "XGBoost", "ONNX", "NumPy", "hdf5"}) {
    if (model.format != format) continue;
    return fmt::format(
        "is a {} model, not one of transformers; open its Hugging Face folder, or "
        "export it as simulated",
        format);
  }
  const auto isLayerMatrix = [](const TensorInfo& tensor) {
    return tensor.shape.size() == 2 && placeOf(tensor.name).depth;
  };
  if (std::string reason = folderRefusal(model); !reason.empty()) return reason;
  if (std::ranges::any_of(model.tensors, isLayerMatrix)) return {};
  return "has no stack of linear layers, which is what this format quantizes; export it as "
         "simulated";
}

void QuantizedFolder::requireWritable(const std::filesystem::path& destination) const {
  const Catalogue& model = source_.model->catalogue();
  if (!source_.config) {
    throw FileError(model.path.empty() ? model.title : model.path.string(), kNeedsConfig);
  }
  if (lowerCased(destination.extension().string()) == ".safetensors") {
    throw FileError(destination, "would be a folder; give a name without .safetensors");
  }
}

std::vector<std::string> QuantizedFolder::notices() const {
  std::vector<std::string> all = source_.notices;
  if (!source_.config) all.push_back(fmt::format("the model {}", kNeedsConfig));
  return all;
}

ModelConfig::Changes QuantizedFolder::declaring(std::string quantization) const {
  ModelConfig::Changes changes{{"quantization_config", std::move(quantization)}};
  // Or the loader would take the type of whichever array it meets first.
  if (!source_.config->type) {
    changes["dtype"] = changes["torch_dtype"] = jsonTextOf(toString(source_.type));
  }
  return changes;
}

void QuantizedFolder::requireQuantized(const Analyzed& analyzed) {
  const auto isQuantized = [](const ResultPointer& result) {
    return result->assignment.scheme.has_value();
  };
  if (std::ranges::any_of(analyzed.results, isQuantized)) return;
  throw FileError(analyzed.subject,
                  "no linear layer would be quantized; choose a scheme that fits one, or export "
                  "the model as simulated");
}

}  // namespace quantscope
