#include "engine/architecture/model_spec.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <tuple>
#include <utility>

#include "engine/architecture/family.h"
#include "engine/architecture/guesses.h"
#include "engine/architecture/module_path.h"
#include "engine/errors.h"
#include "engine/model/turn.h"
#include "engine/text.h"

namespace quantscope {
namespace {

/// Where a config describes a model within the model, and the modules that hold it.
struct PartKey {
  const char* key;
  std::string_view modules;
  bool isTower = false;  ///< Small beside the rest, so that it may stay as it is.
};

constexpr PartKey kPartKeys[] = {
    {"vision_config",
     "vision_tower vision_model vision_encoder visual image_tower video_tower img_processor", true},
    {"audio_config", "audio_tower audio_model audio_encoder", true},
    {"backbone_config", "backbone pixel_level_module.encoder", true},
    {"encoder", "^encoder"},
    {"decoder", "^decoder"},
    {"text_config", ""},
    {"llm_config", ""},
    {"language_config", ""}};

bool splits(const Family& family, std::string_view module) {
  return family.renames.find(',') != std::string_view::npos &&
         renamed(module, family.renames).size() > 1;
}

/// Weights of Flax, Keras or ONNX that were moved into a plain container keep only their names.
std::optional<Turn> turnByName(const TensorInfo& tensor) {
  const std::string_view name = std::string_view(tensor.name).substr(0, tensor.name.rfind(":0"));
  const std::string_view leaf = name.substr(name.find_last_of("./") + 1);
  const bool isKernel = leaf == "kernel" || leaf == "recurrent_kernel";
  if (isKernel && tensor.shape.size() > 3) return convolutionTurn(tensor.shape);
  if (tensor.shape.size() == 2 && (isKernel || name.starts_with("onnx::MatMul"))) {
    return transposition(tensor.shape);
  }
  return std::nullopt;
}

/// Gives a Turn to the tensors that the ModelSpec of `contents`, or else their names, show to be
/// stored inputs first. What a reader knows from its own format stands.
void markInputAxes(Contents& contents) {
  // A graph or a layer list has said all there is to say, and a GGUF has runtime order throughout.
  if (contents.format == "ONNX" || contents.format == "keras" || contents.format == "gguf") return;
  const ModelSpec& spec = specOf(contents);
  for (StoredTensor& tensor : contents.tensors) {
    TensorInfo& info = tensor.info;
    if (info.turn || info.shape.size() < 2) continue;
    if (!spec.of(info.name).inputsFirst) {
      info.turn = turnByName(info);
    } else if (info.packed && info.packed->outputsFirst) {
      info.turn = transposition(transposition(info.shape).shape);
      info.turned = true;
      info.rearranged = "transposed";
    } else {
      info.turn = transposition(info.shape);
    }
  }
}

const ModelSpec& orUnknown(const std::shared_ptr<const ModelSpec>& spec) {
  static const ModelSpec unknown;
  return spec ? *spec : unknown;
}

}  // namespace

ModelSpec::ModelSpec() : family_(&familyOf({})) {}

ModelSpec::ModelSpec(const Contents& contents) : ModelSpec() {
  try {
    if (mayHaveConfig(contents.format) && !contents.files.empty())
      config_ = configBeside(contents.files.front());
  } catch (const FileError&) {
    configError_ = std::current_exception();
  }
  if (config_) findParts();
  wrapperPrefix_ = wrapperPrefixOf(contents);
  describe(contents);
}

void ModelSpec::findParts() {
  const nlohmann::json& settings = *config_->values;
  family_ = &familyOf(config_->modelType);
  // `generate` calls an encoder directly, before anything has unpacked its layers. Detectors have
  // two stacks too, but answer their queries at once.
  const auto twoStacks = settings.find("is_encoder_decoder");
  const bool generates =
      twoStacks != settings.end() && *twoStacks == true && !settings.contains("num_queries");
  loadsPlainWeights_ = family_->loadsPlainWeights || generates;
  for (const PartKey& known : kPartKeys) {
    const auto part = settings.find(known.key);
    if (part == settings.end() || !part->contains("model_type")) continue;
    const nlohmann::json& type = part->at("model_type");
    const Family& family = familyOf(type.is_string() ? type.get<std::string>() : "");
    if (&family == family_) continue;
    parts_.push_back({&family, known.modules});
    loadsPlainWeights_ |= family.loadsPlainWeights && !known.isTower;
  }
}

void ModelSpec::describe(const Contents& contents) {
  const auto saysConv1d = [](const Part& part) { return part.family->conv1d; };
  const Guesser guesser(contents, family_->conv1d || std::ranges::any_of(parts_, saysConv1d));
  conv1d_ = guesser.hasConv1dLayers();
  std::vector<const TensorInfo*> all;
  for (const StoredTensor& tensor : contents.tensors) {
    const std::string& name = all.emplace_back(&tensor.info)->name;
    TensorSpec spec = guesser.guess(tensor.info);
    if (spec.kind != ModuleKind::Other) applyFamilies(moduleOf(unwrapped(name)), spec);
    tensors_.emplace(name, spec);
    normsAroundFeedForward_ |= name.ends_with(".pre_feedforward_layernorm.weight");
  }
  if (const std::optional<std::size_t> head = headAmong(all)) head_ = all[*head]->name;
}

std::vector<const Family*> ModelSpec::familiesOf(std::string_view module) const {
  std::vector families{family_};
  auto part =
      std::ranges::find_if(parts_, [&](const Part& any) { return holdsAny(module, any.modules); });
  if (part == parts_.end()) part = std::ranges::find(parts_, "", &Part::modules);
  if (part != parts_.end()) families.push_back(part->family);
  return families;
}

void ModelSpec::applyFamilies(std::string_view module, TensorSpec& tensor) const {
  for (const Family* family : familiesOf(module)) {
    if (endsInAny(module, family->head)) {
      tensor.place.role = LayerRole::Head;
      tensor.kind = ModuleKind::Linear;
    } else if (endsInAny(module, family->notLinear)) {
      tensor.kind = ModuleKind::Other;
      tensor.whyFloat = guessByName({}).whyFloat;
    } else if (tensor.whyFloat.empty() &&
               (endsInAny(module, family->floatLayers) || splits(*family, module))) {
      tensor.whyFloat = "transformers loads this layer only unquantized";
    } else if (tensor.whyFloat.empty() && family->loadsPlainWeights && !loadsPlainWeights_) {
      tensor.whyFloat = "transformers loads this tower only unquantized";
    }
    tensor.irregular |= endsInAny(module, family->irregularLayers);
  }
  if (tensor.place.role == LayerRole::Head) {
    tensor.whyFloat = "the runtime expects the output head unquantized";
  }
}

const ModelConfig* ModelSpec::config() const {
  if (configError_) std::rethrow_exception(configError_);
  return config_ ? &*config_ : nullptr;
}

bool ModelSpec::isGuessed() const { return family_->modelTypes.empty(); }

TensorSpec ModelSpec::of(std::string_view tensor) const {
  const auto found = tensors_.find(tensor);
  return found != tensors_.end() ? found->second : guessByName(tensor);
}

std::optional<std::size_t> ModelSpec::headAmong(std::span<const TensorInfo* const> tensors,
                                                const std::vector<bool>& gotInputs) const {
  const auto rank = [&](std::size_t i) {  // The lowest is the head.
    const std::string_view name = tensors[i]->name;
    const TensorSpec spec = of(name);
    return std::tuple(spec.besideDecoder, spec.place.role != LayerRole::Head,
                      gotInputs.empty() || !gotInputs[i], name.find("decoder") == name.npos,
                      name.find("encoder") != name.npos, name);
  };
  std::optional<std::size_t> head;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i]->shape.size() != 2) continue;
    const LayerRole role = of(tensors[i]->name).place.role;
    if (role != LayerRole::Head && role != LayerRole::Embedding) continue;
    if (!head || rank(i) < rank(*head)) head = i;
  }
  return head;
}

std::vector<std::string_view> ModelSpec::headModules() const {
  std::vector<std::string_view> modules{"lm_head"};
  const auto add = [&](const Family& family) {
    for (std::string_view head : partsOf(family.head, " ")) {
      modules.push_back(head.substr(head.starts_with('^') ? 1 : 0));
    }
  };
  add(*family_);
  for (const Part& part : parts_) add(*part.family);
  return modules;
}

std::string_view ModelSpec::obstacle() const {
  for (const Part& part : parts_) {
    if (!part.family->obstacle.empty()) return part.family->obstacle;
  }
  return family_->obstacle;
}

bool ModelSpec::convertsWeights() const {
  const auto converts = [](const Part& part) { return part.family->convertsWeights; };
  return family_->convertsWeights || std::ranges::any_of(parts_, converts);
}

std::string ModelSpec::unwrapped(std::string_view tensor) const {
  std::string name(tensor.substr(tensor.starts_with(wrapperPrefix_) ? wrapperPrefix_.size() : 0));
  for (const std::string_view wrapper :
       {"._orig_mod.", "._checkpoint_wrapped_module.", "._fsdp_wrapped_module."}) {
    for (std::size_t at = 0; (at = name.find(wrapper)) != std::string::npos;) {
      name.erase(at, wrapper.size() - 1);
    }
  }
  return name;
}

std::vector<std::string> ModelSpec::loadedNamesOf(std::string_view module) const {
  std::string rules;
  for (const Family* family : familiesOf(module)) rules.append(family->renames).append(" ");
  return renamed(module, rules);
}

std::optional<std::string> ModelSpec::ggufNameOf(std::string_view tensor) const {
  const Place place = of(tensor).place;
  if (place.role == LayerRole::Head && !tensor.ends_with(".bias")) return "output.weight";
  if (normsAroundFeedForward_ && place.depth) {
    constexpr std::pair<std::string_view, const char*> kNorms[] = {
        {".post_attention_layernorm.weight", "post_attention_norm"},
        {".pre_feedforward_layernorm.weight", "ffn_norm"},
        {".post_feedforward_layernorm.weight", "post_ffw_norm"}};
    for (const auto& [end, name] : kNorms) {
      if (tensor.ends_with(end))
        return "blk." + std::to_string(*place.depth) + "." + name + ".weight";
    }
  }
  return quantscope::ggufNameOf(unwrapped(tensor));
}

const ModelSpec& specOf(const Catalogue& model) { return orUnknown(model.spec); }
const ModelSpec& specOf(const Contents& contents) { return orUnknown(contents.spec); }

Contents withSpec(Contents contents) {
  contents.spec = std::make_shared<const ModelSpec>(contents);
  markInputAxes(contents);
  return contents;
}

}  // namespace quantscope
