#include "engine/targets/folder/quantized_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "engine/analysis/assignment.h"
#include "engine/architecture/model_spec.h"
#include "engine/architecture/module_path.h"
#include "engine/io/json_file.h"
#include "engine/text.h"

namespace quantscope {
namespace {

constexpr const char* kNeedsConfig =
    "has no config.json of its own beside its weights, without which transformers cannot load an "
    "export; open "
    "the model's whole folder, or export it as simulated";

/// The module that a config names for a tensor, if it has to name one.
std::optional<NamedModule> moduleHolding(const TensorInfo& tensor, const ModelSpec& spec) {
  const std::string name = spec.unwrapped(tensor.name);
  const Place place = spec.of(tensor.name).place;
  const bool stacked = tensor.shape.size() == 3;
  constexpr std::string_view kExperts = ".experts";
  if (const std::size_t start = name.find(".experts.");
      start != name.npos &&
      (stacked || (place.expert && tensor.shape.size() == 2 && name.ends_with(".weight")))) {
    return NamedModule{.path = name.substr(0, start + kExperts.size()), .isExperts = true};
  }
  // Granite's stacks lie in no module of that name, but vLLM makes one for them.
  if (std::string path = expertsModuleOf(name); stacked && !path.empty())
    return NamedModule{.path = std::move(path), .isExperts = true};
  if (tensor.shape.size() != 2 || !name.ends_with(".weight")) return std::nullopt;
  return NamedModule{.path = std::string(moduleOf(name))};
}

/// By its name, since a matrix that stands for a stack has another shape.
bool standsForStack(const TensorInfo& tensor, const SourceFolder& source) {
  return source.stacks.pieces.contains(tensor.name) && !tensor.name.ends_with("_bias");
}

}  // namespace

std::string transformersRefusal(const Catalogue& model) {
  for (const char* format : {"gguf", "keras", "uniq", "XGBoost", "ONNX", "NumPy", "hdf5"}) {
    if (model.format != format) continue;
    return fmt::format(
        "is a {} model, not one of transformers; open its Hugging Face folder, or "
        "export it as simulated",
        format);
  }
  if (std::string reason = folderRefusal(model); !reason.empty()) return reason;
  const ModelSpec& spec = specOf(model);
  const auto isQuantizable = [&](const TensorInfo& tensor) {
    const TensorSpec own = spec.of(tensor.name);
    return own.whyFloat.empty() && own.place.depth;
  };
  if (std::ranges::any_of(model.tensors, isQuantizable)) return {};
  return "has no stack of linear layers, which is what this format quantizes; export it as "
         "simulated";
}

std::string linearLayersRefusal(const Catalogue& model) {
  if (std::string reason = transformersRefusal(model); !reason.empty()) return reason;
  if (!specOf(model).hasConv1dLayers()) return {};
  return "has GPT-2's Conv1D layers, which this format does not quantize; export it as "
         "bitsandbytes, gguf or simulated";
}

Assignment QuantizedFolder::assign(const TensorInfo& tensor, const Scheme& wanted) const {
  if (!source_.stacks.holds(tensor)) return assignLayer(tensor, wanted);
  const ExpertPiece& piece = source_.stacks.piecesOf(tensor, true).front();
  TensorInfo matrix = tensor;
  matrix.shape.assign(piece.shape.end() - 2, piece.shape.end());
  Assignment one = assignLayer(matrix, wanted);
  if (one.scheme && !piece.canBeCutFrom(*one.scheme)) {
    return asFallback(keptAssignment(tensor, {}), wanted,
                      "the runtime takes its experts in pieces, which would share scales");
  }
  Assignment all = one.scheme ? assignScheme(tensor, one.scheme) : keptAssignment(tensor, {});
  if (all.scheme != one.scheme) return asFallback(keptAssignment(tensor, {}), wanted, all.reason);
  if (one.scheme) {  // Each piece has its own copy of what a tensor stores once.
    const auto matrices = tensor.elements() / matrix.elements();
    all.bytes = one.bytes * matrices;
  }
  all.reason = std::move(one.reason);
  all.fallbackFrom = std::move(one.fallbackFrom);
  return all;
}

TensorSpec QuantizedFolder::layerOf(const TensorInfo& tensor) const {
  TensorSpec own = spec().of(tensor.name);
  if (!standsForStack(tensor, source_)) return own;
  own.kind = ModuleKind::Linear;
  own.whyFloat = {};
  own.place.expert = 0;
  return own;
}

bool QuantizedFolder::isLayerMatrix(const TensorInfo& tensor) const {
  return standsForStack(tensor, source_) ||
         (tensor.shape.size() == 2 && tensor.name.ends_with(".weight"));
}

void QuantizedFolder::fuseStacks(Contents& contents) const {
  std::size_t count = 0;
  for (const StoredTensor& tensor : contents.tensors) {
    if (tensor.info.fusedSet) count = std::max(count, *tensor.info.fusedSet + 1);
  }
  std::map<std::string, std::size_t> sets;
  for (StoredTensor& tensor : contents.tensors) {
    if (!source_.stacks.holds(tensor.info)) continue;
    tensor.info.fusedSet =
        sets.emplace(expertsModuleOf(tensor.info.name), count + sets.size()).first->second;
  }
}

void QuantizedFolder::requireWritable(const std::filesystem::path& /*destination*/) const {
  const Catalogue& model = source_.model->catalogue();
  if (!source_.config) {
    throw FileError(model.subject(), kNeedsConfig);
  }
}

std::vector<std::string> QuantizedFolder::notices() const {
  std::vector<std::string> all = source_.notices;
  if (!source_.config) all.push_back(fmt::format("the model {}", kNeedsConfig));
  if (source_.config && spec().isGuessed()) {
    all.push_back(
        fmt::format("the family {} is not known, so its linear layers are told by their names, and "
                    "transformers is not named as a runtime",
                    inQuotes(source_.config->modelType)));
  }
  return all;
}

std::vector<NamedModule> QuantizedFolder::modulesOf(
    const ExportInput& input, const std::function<std::size_t(const Scheme&)>& groupOf) const {
  std::vector<NamedModule> modules;
  std::set<std::string> paths;
  const auto add = [&](std::optional<NamedModule> module, const OptionalScheme& scheme) {
    if (!module || !paths.insert(module->path).second) return;
    module->group = scheme ? groupOf(*scheme) : kKeptGroup;
    modules.push_back(std::move(*module));
  };
  for (const ResultPointer& result : input.results) {
    add(moduleHolding(input.model->tensors()[result->tensor], spec()), result->assignment.scheme);
  }
  for (const TensorInfo& tensor : source_.sideTensors) add(moduleHolding(tensor, spec()), {});
  for (const std::string_view head : spec().headModules()) add(NamedModule{std::string(head)}, {});
  return modules;
}

ModelConfig::Changes QuantizedFolder::declaring(const std::string& quantization) const {
  ModelConfig::Changes changes;
  for (const std::string& key : source_.config->quantizationKeys()) changes[key] = quantization;
  // Or the loader would take the type of whichever array it meets first.
  if (!source_.config->type) {
    changes["dtype"] = changes["torch_dtype"] = jsonTextOf(toString(source_.type));
  }
  return changes;
}

ScaleType QuantizedFolder::modelScaleType() const {
  if (source_.type == DataType::F16) return ScaleType::F16;
  return source_.type == DataType::BF16 ? ScaleType::BF16 : ScaleType::F32;
}

void QuantizedFolder::requireQuantized(const ExportInput& input) {
  const auto isQuantized = [](const ResultPointer& result) {
    return result->assignment.scheme.has_value();
  };
  if (std::ranges::any_of(input.results, isQuantized)) return;
  throw FileError(input.subject,
                  "no linear layer would be quantized; choose a scheme that fits one, or export "
                  "the model as simulated");
}

}  // namespace quantscope
