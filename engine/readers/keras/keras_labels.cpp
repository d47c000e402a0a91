#include "engine/readers/keras/keras_labels.h"

#include <algorithm>
#include <string_view>

#include "engine/errors.h"
#include "engine/readers/keras/keras_axes.h"
#include "engine/readers/keras/keras_layer.h"
#include "engine/text.h"

namespace quantscope {
namespace {

using Kind = KerasClass::Kind;
using Layers = std::map<std::string, KerasLayer, std::less<>>;
using Parts = std::vector<std::string_view>;
using Group = std::map<std::string_view, TensorInfo*>;  ///< By the last name in the path.

std::string_view leafOf(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string_view parentOf(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? std::string_view() : path.substr(0, slash);
}

/// The weights can be read without the config, so one that we cannot follow is no error.
Layers layersByName(const std::optional<std::string>& config) try {
  Layers layers;
  if (!config) return layers;
  for (const KerasLayer& layer : parseKerasLayers(*config, {})) layers.emplace(layer.name, layer);
  return layers;
} catch (const FileError&) {
  return {};
}

Parts partNamesOf(const KerasLayer& layer) {
  Parts parts;
  for (const KerasWeight& weight : weightsOf(layer)) parts.push_back(weight.part);
  return parts;
}

/// The parts of a layer that has `count` weights, where no config says which it lacks.
Parts likelyParts(const KerasClass& known, std::size_t count) {
  Parts parts = partNamesOf({.known = &known});
  if (count >= parts.size()) return parts;
  if (parts.back() == "bias") {
    parts.pop_back();
  } else if (parts.front() == "gamma") {
    parts.erase(parts.begin(), parts.begin() + 2);
    if (count > parts.size()) parts.insert(parts.begin(), "gamma or beta");
  }
  return parts;
}

/// As in every other layer that is a kernel and a bias, such as those within attention.
bool looksLikeKernelAndBias(const std::vector<TensorInfo*>& weights) {
  if (weights.size() != 2) return false;
  const std::vector<std::int64_t>& kernel = weights[0]->shape;
  const std::vector<std::int64_t>& bias = weights[1]->shape;
  // A transposed convolution has its outputs next to last.
  return !bias.empty() && bias.size() < kernel.size() &&
         (std::equal(bias.rbegin(), bias.rend(), kernel.rbegin()) ||
          std::equal(bias.rbegin(), bias.rend(), kernel.rbegin() + 1));
}

/// A class that has kernels, although its config is not followed. `#` is its number of dimensions.
struct KernelClass {
  std::string_view stem;  ///< Of the names that Keras derives, without underscores.
  std::string_view name;
  Parts parts;
};

/// By a class's name or one derived from it. Null for any other.
const KernelClass* kernelClassOf(std::string_view name) {
  static const KernelClass kKernelClasses[] = {
      {"depthwise", "DepthwiseConv#D", {"kernel", "bias"}},
      {"separableconv", "SeparableConv#D", {"depthwise_kernel", "pointwise_kernel", "bias"}},
      {"convlstm", "ConvLSTM#D", {"kernel", "recurrent_kernel", "bias"}},
      {"dtranspose", "Conv#DTranspose", {"kernel", "bias"}},
      {"einsumdense", "EinsumDense", {"kernel", "bias"}}};
  std::string plain = lowerCased(name);
  std::erase(plain, '_');
  const auto* const found = std::ranges::find_if(kKernelClasses, [&](const KernelClass& known) {
    return plain.find(known.stem) != std::string::npos;
  });
  return found == std::end(kKernelClasses) ? nullptr : found;
}

std::string nameFor(const KernelClass& known, const TensorInfo& kernel) {
  std::string name(known.name);
  if (const std::size_t mark = name.find('#'); mark != std::string::npos) {
    name.replace(mark, 1, std::to_string(std::ssize(kernel.shape) - 2));
  }
  return name;
}

/// The parts of a layer whose class is not among those of keras_layer.h. It may name the class.
Parts furtherParts(std::string_view derivedName, const std::vector<TensorInfo*>& weights,
                   Label& label) {
  const std::size_t rank = weights[0]->shape.size();
  const KernelClass* known =
      kernelClassOf(label.layerClass.empty() ? derivedName : label.layerClass);
  if (known != nullptr && rank >= (known->name == "EinsumDense" ? 2 : 3) &&
      weights.size() <= known->parts.size()) {
    if (label.layerClass.empty()) label.layerClass = nameFor(*known, *weights[0]);
    return {known->parts.begin(), known->parts.begin() + std::ssize(weights)};
  }
  if (looksLikeKernelAndBias(weights)) return {"kernel", "bias"};
  const bool isKernel = rank == 3 && attentionInputAxes(label.layer) > 0;
  return isKernel && weights.size() == 1 ? Parts{"kernel"} : Parts();
}

/// Labels LAYER/vars/0, 1 and so on, or LAYER/cell/vars/0.
void labelNumbered(std::string_view path, const Group& group, const KerasHints& hints,
                   const Layers& layers) {
  std::vector<TensorInfo*> weights;
  for (std::size_t i = 0; i < group.size(); ++i) {
    const auto found = group.find(std::to_string(i));
    // A layer that Keras has quantized keeps other weights.
    if (found == group.end() || bytesOf(found->second->type) < 2) return;
    weights.push_back(found->second);
  }
  const auto nameIn = [&](std::string_view owner) {
    const auto found = hints.layerNames.find(std::string(owner) + "/vars");
    return found != hints.layerNames.end() && !found->second.empty() ? found->second
                                                                     : printable(leafOf(owner));
  };
  std::string_view owner = parentOf(path);
  std::string derivedName = nameIn(owner);
  if (leafOf(owner) == "cell") owner = parentOf(owner);
  if (derivedName.ends_with("_cell")) derivedName.resize(derivedName.rfind('_'));
  // In a model's list, a group is named after the layer's class.
  if (leafOf(parentOf(owner)) == "layers") derivedName = leafOf(owner);

  Label label{.layer = nameIn(owner)};
  const KerasClass* known = kerasClassOf(derivedName);
  const auto configured = layers.find(label.layer);
  Parts parts;
  if (configured != layers.end() && (known == nullptr || known == configured->second.known)) {
    label.layerClass = configured->second.className;
    parts = partNamesOf(configured->second);
  } else if (known != nullptr) {
    label.layerClass = known->name;
    parts = likelyParts(*known, weights.size());
  }
  if (parts.empty()) parts = furtherParts(derivedName, weights, label);
  if (parts.size() != weights.size()) return;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    label.part = parts[i];
    weights[i]->label = label;
  }
}

/// The usual class of a layer with these named weights.
std::string_view classByWeights(const std::map<std::string, TensorInfo*>& weights) {
  if (weights.contains("moving_mean")) return "BatchNormalization";
  if (weights.contains("gamma")) return "LayerNormalization";
  if (weights.contains("embeddings")) return "Embedding";
  if (const auto found = weights.find("recurrent_kernel"); found != weights.end()) {
    const std::vector<std::int64_t>& shape = found->second->shape;
    if (shape.size() == 2 && shape[1] == 3 * shape[0]) return "GRU";
    return shape.size() == 2 && shape[1] == 4 * shape[0] ? "LSTM" : "";
  }
  const auto kernel = weights.find("kernel");
  const std::size_t rank = kernel != weights.end() ? kernel->second->shape.size() : 0;
  const auto bias = weights.find("bias");
  if (rank == 0 ||
      (bias != weights.end() && bias->second->shape != std::vector{kernel->second->shape.back()})) {
    return "";
  }
  constexpr std::string_view kByRank[] = {"", "", "Dense", "Conv1D", "Conv2D", "Conv3D"};
  return rank < std::size(kByRank) ? kByRank[rank] : "";
}

/// Labels LAYER/kernel:0, or LAYER/gru_cell/kernel.
void labelNamed(std::string_view path, const Group& group, const Layers& layers) {
  std::map<std::string, TensorInfo*> weights;
  for (const auto& [leaf, tensor] : group)
    weights[printable(leaf.substr(0, leaf.find(':')))] = tensor;
  if (leafOf(path).find("_cell") != std::string_view::npos) path = parentOf(path);

  Label label{.layer = printable(leafOf(path))};
  std::string_view owner = path;
  while (!owner.empty() && !layers.contains(leafOf(owner))) owner = parentOf(owner);
  const auto kernel = weights.find("kernel");
  const bool hasManyAxes = kernel != weights.end() && kernel->second->shape.size() >= 3;
  if (!owner.empty()) {
    label.layerClass = layers.find(leafOf(owner))->second.className;
  } else if (const KernelClass* known = hasManyAxes ? kernelClassOf(label.layer) : nullptr) {
    label.layerClass = nameFor(*known, *kernel->second);
  } else if (!hasManyAxes || (label.layer.find("transpose") == std::string::npos &&
                              attentionInputAxes(label.layer) == 0)) {
    label.layerClass = classByWeights(weights);
  }
  for (const auto& [part, tensor] : weights) {
    label.part = part;
    tensor->label = label;
  }
}

void turnKernels(const Group& group, const Layers& layers) {
  KerasKernelHints hints;
  for (const auto& [leaf, tensor] : group) {
    if (tensor->label.part == "bias") hints.biasRank = tensor->shape.size();
  }
  for (const auto& [leaf, tensor] : group) {
    const auto layer = layers.find(tensor->label.layer);
    if (layer != layers.end()) hints.equation = layer->second.equation;
    tensor->turn = turnOfKerasWeight(*tensor, hints);
  }
}

}  // namespace

void labelKerasWeights(std::vector<StoredTensor>& tensors, const KerasHints& hints) {
  std::map<std::string_view, Group> groups;
  for (StoredTensor& tensor : tensors) {
    tensor.info.channelsFirst = false;
    groups[parentOf(tensor.info.name)][leafOf(tensor.info.name)] = &tensor.info;
  }
  const Layers layers = layersByName(hints.config);
  for (const auto& [path, group] : groups) {
    if (path.starts_with("optimizer")) continue;
    if (leafOf(path) == "vars") {
      labelNumbered(path, group, hints, layers);
    } else if (hints.namedWeights) {
      labelNamed(path, group, layers);
    }
    turnKernels(group, layers);
  }
}

}  // namespace quantscope
