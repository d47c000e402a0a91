#include "engine/readers/adapter/adapter.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "engine/architecture/model_spec.h"
#include "engine/architecture/module_path.h"
#include "engine/model/stored_values.h"
#include "engine/readers/adapter/lora_config.h"
#include "engine/readers/adapter/low_rank.h"
#include "engine/readers/quantized/bare_codes.h"
#include "engine/readers/reader.h"
#include "engine/text.h"

namespace quantscope {
namespace {

/// What an adapter holds for one module.
struct AdaptedModule {
  const StoredTensor* a = nullptr;
  const StoredTensor* b = nullptr;
  const StoredTensor* tableA = nullptr;
  const StoredTensor* tableB = nullptr;
  const StoredTensor* magnitudes = nullptr;
  const StoredTensor* bias = nullptr;
};

constexpr std::pair<std::string_view, const StoredTensor * AdaptedModule::*> kAdapterParts[] = {
    {".lora_A.weight", &AdaptedModule::a},
    {".lora_B.weight", &AdaptedModule::b},
    {".lora_embedding_A", &AdaptedModule::tableA},
    {".lora_embedding_B", &AdaptedModule::tableB},
    {".lora_magnitude_vector", &AdaptedModule::magnitudes},
    {".lora_magnitude_vector.weight", &AdaptedModule::magnitudes},
    {".lora_B.bias", &AdaptedModule::bias}};

class LoraMerger {
 public:
  LoraMerger(Contents& base, const LoraConfig& config) : base_(base), config_(config), spec_(base) {
    for (std::size_t i = 0; i < base.tensors.size(); ++i) {
      const std::string& name = base.tensors[i].info.name;
      byName_[name] = i;
      std::set cores{coreOf(name)};
      // The running model may have renamed the module. One that it splits has no one tensor.
      const std::size_t leaf = std::min(name.rfind('.'), name.size());
      const std::vector<std::string> loaded =
          spec_.loadedNamesOf(spec_.unwrapped(name.substr(0, leaf)));
      if (loaded.size() == 1) cores.insert(coreOf(loaded.front() + name.substr(leaf)));
      for (const std::string& core : cores) byCore_.emplace(core, i);
    }
  }

  /// Returns how many tensors the adapter changes.
  std::int64_t merge(const Contents& adapter) {
    std::map<std::string, AdaptedModule> modules;
    std::map<std::string, const StoredTensor*> copies;
    for (const StoredTensor& tensor : adapter.tensors) {
      std::string name = tensor.info.name;
      if (name.starts_with("base_model.model.")) name.erase(0, name.find(".model.") + 7);
      const auto* const part = std::ranges::find_if(
          kAdapterParts, [&](const auto& known) { return name.ends_with(known.first); });
      if (part != std::end(kAdapterParts)) {
        if (!isFloating(tensor.info.type)) refuseShape(tensor);
        modules[name.substr(0, name.size() - part->first.size())].*part->second = &tensor;
      } else if (const std::size_t at = name.find(".base_layer."); at != std::string::npos) {
        replaceShared(name.erase(at, std::string_view(".base_layer").size()), tensor);
      } else if (config_.savesWhole(name.substr(0, name.rfind('.')))) {
        copies[name] = &tensor;
      } else {
        replaceShared(name, tensor);
      }
    }
    for (const auto& [name, tensor] : copies) replace(ownTensor(name), *tensor);
    for (const auto& [name, module] : modules) update(name, module);

    for (std::size_t i = 0; i < base_.tensors.size(); ++i) {
      std::string& tiedTo = base_.tensors[i].info.tiedTo;
      const auto partner = byName_.find(tiedTo);
      if (changed_.contains(i) ||
          (partner != byName_.end() && changed_.contains(partner->second))) {
        tiedTo.clear();
      }
    }
    std::erase_if(base_.tensors,
                  [&](const StoredTensor& tensor) { return spent_.contains(tensor.info.name); });
    return std::ssize(changed_);
  }

 private:
  /// An adapter names modules as the running model does, whose wrappers differ from the
  /// checkpoint's.
  std::string coreOf(std::string_view tensor) const {
    const std::string unwrapped = spec_.unwrapped(tensor);
    std::string_view name = unwrapped;
    std::string core;
    while (!name.empty()) {
      const std::string_view part = name.substr(0, name.find('.'));
      name.remove_prefix(std::min(name.size(), part.size() + 1));
      if (part == "model" || part == "transformer" || part == "language_model" ||
          (core.empty() && model_ != nullptr && part == model_->modelType)) {
        continue;
      }
      core.append(".").append(part);
    }
    return core;
  }

  std::optional<std::size_t> lookUp(const std::string& name) const {
    if (const auto found = byName_.find(name); found != byName_.end()) return found->second;
    const std::string core = coreOf(name);
    if (byCore_.count(core) == 1) return byCore_.find(core)->second;
    return std::nullopt;
  }

  /// The embedding, if it also serves as a head that the checkpoint does not hold.
  std::optional<std::size_t> tiedEmbedding() const {
    if (isUntied_ || spec_.of(spec_.head()).place.role != LayerRole::Embedding) return std::nullopt;
    return lookUp(spec_.head());
  }

  bool namesTiedHead(const std::string& name) const {
    const auto ends = [&](std::string_view head) { return endsInAny(moduleOf(name), head); };
    return !lookUp(name) && name.ends_with(".weight") &&
           std::ranges::any_of(spec_.headModules(), ends);
  }

  /// The one tensor that all modules which are tied to `name` use.
  StoredTensor& sharedTensor(const std::string& name) {
    const std::optional<std::size_t> found = namesTiedHead(name) ? tiedEmbedding() : lookUp(name);
    if (!found) config_.refuse("the base model has no tensor " + inQuotes(name));
    changed_.insert(*found);
    return base_.tensors[*found];
  }

  /// An adapter on only one of two tied modules parts them.
  StoredTensor& ownTensor(const std::string& name) {
    const std::optional<std::size_t> tied = tiedEmbedding();
    if (tied && (namesTiedHead(name) || lookUp(name) == tied)) {
      const std::string& className = model_ != nullptr ? model_->className : "";
      if (model_ != nullptr && model_->isCausalLm()) {
        const std::string untied = std::string(spec_.headModules().back()) + ".weight";
        StoredTensor head = base_.tensors[*tied];
        head.info.name = spec_.wrapperPrefix() + untied;
        changed_.insert(base_.tensors.size());
        byName_[untied] = base_.tensors.size();
        base_.tensors.push_back(std::move(head));
        isUntied_ = true;
      } else if (namesTiedHead(name) ||
                 !(className.ends_with("Model") || className.ends_with("Classification"))) {
        config_.refuse(
            fmt::format("it changes {}, to which other layers are tied", inQuotes(name)));
      }
    }
    return sharedTensor(name);
  }

  [[noreturn]] void refuseShape(const StoredTensor& tensor) const {
    config_.refuse(fmt::format("the type or shape of {} does not fit the base model",
                               inQuotes(tensor.info.name)));
  }

  /// Makes it a plain array in the order of the running model.
  void unpack(StoredTensor& tensor) {
    TensorInfo& info = tensor.info;
    if (!isFloating(info.type) || bytesOf(info.type) < 2) {
      config_.refuse(fmt::format("the values of {} cannot be decoded", inQuotes(info.name)));
    }
    for (std::string& scale : spentScalesOf(info)) spent_.insert(std::move(scale));
    if (info.packed && info.packed->outputsFirst && spec_.of(info.name).inputsFirst) {
      transpose(tensor);
      info.rearranged.clear();
    }
    info.dequantized |= info.packed.has_value();
    info.packed.reset();
    info.actOrder.reset();
    tensor.planes.clear();
  }

  void replace(StoredTensor& tensor, const StoredTensor& saved) {
    if (isFloating(saved.info.type)) unpack(tensor);
    if (saved.info.shape != tensor.info.shape) refuseShape(saved);
    const std::string name = tensor.info.name;
    tensor = saved;
    tensor.info.name = name;
  }

  void replaceShared(const std::string& name, const StoredTensor& saved) {
    replace(sharedTensor(name), saved);
  }

  /// PEFT goes by the class of each layer, and its fan_in_fan_out is only that of the last.
  bool hasInputsFirst(const TensorInfo& weight, std::int64_t outputs) const {
    if (weight.shape.size() != 2) return false;
    if (weight.shape[0] != weight.shape[1]) return weight.shape[0] != outputs;
    return spec_.of(weight.name).inputsFirst ||
           (spec_.isGuessed() && config_.flag("fan_in_fan_out"));
  }

  void update(const std::string& name, const AdaptedModule& module) {
    const bool isTable = module.tableA != nullptr;
    const StoredTensor* a = isTable ? module.tableA : module.a;
    const StoredTensor* b = isTable ? module.tableB : module.b;
    if (a == nullptr || b == nullptr ||
        config_.flag("use_dora") != (module.magnitudes != nullptr)) {
      config_.refuse(fmt::format("its tensors for {} are not those that it needs", inQuotes(name)));
    }
    if (a->info.shape.size() < 2 || a->info.elements() == 0) refuseShape(*a);
    const std::int64_t rank = a->info.shape[0];
    if (b->info.shape.size() < 2 || b->info.shape[1] != rank || b->info.shape[0] == 0 ||
        b->info.elements() != b->info.shape[0] * rank) {
      refuseShape(*b);
    }
    const std::int64_t outputs = b->info.shape[0];

    StoredTensor& weight = ownTensor(name + ".weight");
    unpack(weight);
    LowRankUpdate update{*a, *b, config_.scalingOf(name, rank),
                         isTable || hasInputsFirst(weight.info, outputs)};
    std::vector<std::int64_t> shape = a->info.shape;
    shape[0] = outputs;
    if (update.inputsFirst) std::ranges::reverse(shape);
    if (shape != weight.info.shape) refuseShape(*a);
    if (module.magnitudes != nullptr) {
      if (module.magnitudes->info.elements() != outputs) refuseShape(*module.magnitudes);
      update.magnitudes = *module.magnitudes;
    }
    weight.values = withUpdate(weight, update);

    if (module.bias == nullptr) return;
    StoredTensor& bias = sharedTensor(name + ".bias");
    unpack(bias);
    if (update.magnitudes || module.bias->info.shape != bias.info.shape) refuseShape(*module.bias);
    bias.values = withAddend(bias, *module.bias, update.scaling);
  }

  Contents& base_;
  const LoraConfig& config_;
  ModelSpec spec_;
  const ModelConfig* model_ = spec_.config();
  std::map<std::string, std::size_t> byName_;
  std::multimap<std::string, std::size_t> byCore_;
  std::set<std::size_t> changed_;
  std::set<std::string> spent_;
  bool isUntied_ = false;
};

}  // namespace

void mergeAdapterIn(const std::filesystem::path& folder, Contents& base) {
  const auto has = [&](const char* name) {
    std::error_code ignored;
    return exists(symlink_status(folder / name, ignored));
  };
  constexpr const char* kConfig = "adapter_config.json";
  const char* weights =
      has("adapter_model.safetensors") ? "adapter_model.safetensors" : "adapter_model.bin";
  if (has(kConfig) != has(weights)) {
    base.notices.push_back(fmt::format("no adapter is merged, since {} has no {} beside it",
                                       has(kConfig) ? kConfig : weights,
                                       has(kConfig) ? "adapter_model.safetensors" : kConfig));
  }
  if (!has(kConfig) || !has(weights)) return;

  const LoraConfig config(folder / kConfig);
  const std::int64_t changed = LoraMerger(base, config).merge(readWeightFile(folder / weights));
  base.files.insert(base.files.end(), {folder / kConfig, folder / weights});
  base.notices.push_back(fmt::format("the LoRA in {} is merged into {} of the model", weights,
                                     formatCount(changed, "tensor")));
}

}  // namespace quantscope
