#include "engine/architecture/guesses.h"

#include <algorithm>

#include "engine/architecture/module_path.h"
#include "engine/text.h"

namespace quantscope {
namespace {

/// Lookup tables whose names do not say so. Taking a linear layer for one only keeps it.
constexpr std::string_view kTableNames[] = {"wte",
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

constexpr std::string_view kClassifiers =
    "classifier score qa_outputs classification_head cls_classifier distillation_classifier "
    "class_labels_classifier";

bool mentions(std::string_view name, std::string_view word) {
  return name.find(word) != std::string_view::npos;
}

std::string_view leafOf(std::string_view module) { return module.substr(module.rfind('.') + 1); }

/// With its dot.
std::string_view ownerOf(std::string_view module) {
  return module.substr(0, module.rfind('.') + 1);
}

bool namesTable(std::string_view module) {
  // Several tables may form a list, as in "embed_tokens.3".
  std::string_view stem = module;
  if (isNumber(leafOf(stem)) && mentions(stem, ".")) stem = stem.substr(0, stem.rfind('.'));
  const std::string leaf = lowerCased(leafOf(stem));
  return mentions(leaf, "emb") || std::ranges::count(kTableNames, leaf) > 0 ||
         mentions(module, "emb.");
}

bool namesRouter(std::string_view module) {
  return mentions(module, ".router.") || module.ends_with(".gate.wg");
}

bool isModuleMatrix(const TensorInfo& tensor) {
  return tensor.shape.size() == 2 && tensor.name.ends_with(".weight");
}

/// Other models have GPT-2's names on ordinary layers. These two never narrow their input.
bool showsConv1d(const TensorInfo& tensor) {
  const std::string_view leaf = leafOf(moduleOf(tensor.name));
  if (!isModuleMatrix(tensor) || (leaf != "c_attn" && leaf != "c_fc")) return false;
  return !(tensor.packed && tensor.packed->outputsFirst) &&
         tensor.sourceShape()[0] < tensor.sourceShape()[1];
}

}  // namespace

TensorSpec guessByName(std::string_view tensor) {
  constexpr std::string_view kBeside[] = {"vision", "visual", "audio",
                                          "mtp.",   "cross",  "projector"};
  TensorSpec spec{.place = placeOf(tensor),
                  .besideDecoder = std::ranges::any_of(
                      kBeside, [&](std::string_view word) { return mentions(tensor, word); }),
                  .whyFloat = "the runtime quantizes only linear layers"};
  if (namesRouter(moduleOf(tensor))) spec.place.role = LayerRole::Router;
  return spec;
}

Guesser::Guesser(const Contents& contents, bool conv1d) : conv1d_(conv1d) {
  for (const StoredTensor& tensor : contents.tensors) {
    const TensorInfo& info = tensor.info;
    const std::string_view name = info.name;
    byModule_.emplace(moduleOf(name), &info);
    conv1d_ |= showsConv1d(info);
    if (const std::size_t start = name.find(".experts."); start != name.npos) {
      std::int64_t& count = expertsByOwner_[name.substr(0, start + 1)];
      const std::int64_t stacked = info.shape.size() == 3 ? info.shape[0] : 0;
      count = std::max({count, stacked, placeOf(name).expert.value_or(-1) + std::int64_t{1}});
    }
  }
}

TensorSpec Guesser::guess(const TensorInfo& tensor) const {
  TensorSpec spec = guessByName(tensor.name);
  if (tensor.shape.size() == 3) spec.inputsFirst = stacksInputsFirst(tensor);
  if (!isModuleMatrix(tensor)) return spec;

  const std::string_view module = moduleOf(tensor.name);
  const std::string_view leaf = leafOf(module);
  LayerRole& role = spec.place.role;
  if (role == LayerRole::Other && !spec.place.inExperts && routes(tensor)) role = LayerRole::Router;
  if (leaf == "embed_out") role = LayerRole::Head;
  spec.kind =
      role != LayerRole::Head && namesTable(module) ? ModuleKind::Table : ModuleKind::Linear;
  spec.inputsFirst = conv1d_ && endsInAny(leaf, "c_attn q_attn c_proj c_fc");
  // PyTorch's own attention reads the weight of its output layer.
  spec.irregular = leaf == "out_proj" && find(ownerOf(module), "in_proj_weight") != nullptr;

  if (spec.kind == ModuleKind::Table) {
    spec.whyFloat = "the runtime does not quantize embeddings";
  } else if (role == LayerRole::Router || leaf.ends_with("_expert_gate")) {
    spec.whyFloat = "the runtime expects routers unquantized";
  } else if (role == LayerRole::Other && holdsAny(module, kClassifiers)) {
    spec.whyFloat = "the runtime expects a classifier unquantized";
  } else {
    spec.whyFloat = {};
  }
  return spec;
}

const TensorInfo* Guesser::find(std::string_view owner, std::string_view leaf) const {
  const auto found = byModule_.find(std::string(owner).append(leaf));
  return found == byModule_.end() ? nullptr : found->second;
}

/// A router lies beside its experts and has a row for each, whatever it is called.
bool Guesser::routes(const TensorInfo& matrix) const {
  const std::string_view name = matrix.name;
  for (std::size_t dot = name.find('.'); dot != name.npos; dot = name.find('.', dot + 1)) {
    const auto found = expertsByOwner_.find(name.substr(0, dot + 1));
    if (found != expertsByOwner_.end() && found->second == matrix.shape[0]) return true;
  }
  return false;
}

/// transformers stacks some models' experts one way and some the other. Which shows in how the
/// fused gate and up matrices, of twice the inner width, lie to the down matrices.
bool Guesser::stacksInputsFirst(const TensorInfo& stack) const {
  const std::string_view module = moduleOf(stack.name);
  const auto showsIt = [&](std::string_view widening, std::string_view narrowing) {
    if (leafOf(module) != widening && leafOf(module) != narrowing) return false;
    const TensorInfo* up = find(ownerOf(module), widening);
    const TensorInfo* down = find(ownerOf(module), narrowing);
    if (up == nullptr || down == nullptr) return false;
    const std::vector<std::int64_t>& fused = up->sourceShape();
    const std::vector<std::int64_t>& other = down->sourceShape();
    return fused.size() == 3 && other.size() == 3 && fused[1] == other[2] &&
           fused[2] == 2 * other[1];
  };
  return showsIt("gate_up_proj", "down_proj") || showsIt("fc1", "fc2");
}

std::string wrapperPrefixOf(const Contents& contents) {
  std::string prefix;
  const auto extendBy = [&](const char* wrapper) {
    const std::string longer = prefix + wrapper;
    const auto starts = [&](const StoredTensor& any) { return any.info.name.starts_with(longer); };
    if (contents.tensors.empty() || !std::ranges::all_of(contents.tensors, starts)) return false;
    prefix = longer;
    return true;
  };
  while (extendBy("_orig_mod.") || extendBy("module.") || extendBy("base_model.model.")) {
  }
  return prefix;
}

}  // namespace quantscope
