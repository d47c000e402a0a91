#include "engine/targets/keras/layer_weights.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "engine/errors.h"
#include "engine/io/json_file.h"
#include "engine/text.h"

namespace quantscope {
namespace {

using Json = nlohmann::json;
using Kind = KerasClass::Kind;

/// A layer and one of its weights.
using Key = std::pair<std::string, std::string>;

/// A `.keras` file names a layer's group after its class and numbers those of one class, and its
/// weights. A legacy file has the layer's own name and the weight's. Nothing for other tensors.
std::optional<Key> keyOf(const TensorInfo& tensor) {
  const std::string& path = tensor.name;
  if (path.starts_with("optimizer") || path.starts_with("metrics") ||
      path.starts_with("_metrics") || path.find("seed_generator") != path.npos) {
    return std::nullopt;
  }
  const std::size_t start = path.find_first_of("/\\") + 1;
  std::string group = path.substr(start, path.find_first_of("/\\", start) - start);
  if (!path.starts_with("model_weights/")) {
    std::erase(group, '_');
    return Key{group, path.substr(path.rfind('/') + 1)};
  }
  return Key{group, tensor.label.part};
}

/// The input's shape as far as the weights depend on it, with the rank that the layer saw.
Json inputShapeOf(const LayerWeights& weights, const Model& model, std::size_t rank) {
  const KerasLayer& layer = weights.layer;
  const std::vector<std::int64_t>& first = model.tensors()[weights.tensors.front()].shape;
  Json shape(rank, Json());
  const auto set = [&](std::int64_t axis, std::int64_t length) {
    if (axis < 0) axis += std::ssize(shape);
    if (axis >= 0 && axis < std::ssize(shape)) shape[axis] = length;
  };
  const Kind kind = layer.known->kind;
  if (kind == Kind::Normalization || kind == Kind::BatchNormalization) {
    for (std::size_t i = 0; i < std::min(layer.axes.size(), first.size()); ++i) {
      set(layer.axes[i], first[i]);
    }
  } else if (first.size() >= 2) {
    set(layer.channelsFirst ? 1 : -1, first.rbegin()[1] * layer.groups);
  }
  return shape;
}

const Json& at(const Json& value, const char* pointer) {
  static const Json absent;
  const Json::json_pointer path(pointer);
  return value.contains(path) ? value[path] : absent;
}

/// Follows the rank of what flows through a chain of layers.
std::size_t rankAfter(const Json& entry, std::size_t rank) {
  const Json& name = at(entry, "/class_name");
  const std::string kind = name.is_string() ? name.get<std::string>() : "";
  if (kind == "Flatten") return 2;
  if (kind == "RepeatVector") return 3;
  if (kind == "Reshape") return 1 + at(entry, "/config/target_shape").size();
  if (kind.starts_with("Global") && at(entry, "/config/keepdims") != true) return 2;
  return at(entry, "/config/return_sequences") == false ? 2 : rank;
}

}  // namespace

std::vector<LayerWeights> matchLayerWeights(const Model& model,
                                            const std::vector<KerasLayer>& layers) {
  const std::filesystem::path& file = model.catalogue().path;
  const auto refuse = [&](const std::string& problem) {
    throw FileError(file, problem + "; export it as simulated");
  };
  std::multimap<Key, std::size_t> unclaimed;
  bool legacy = false;
  for (std::size_t i = 0; i < model.tensors().size(); ++i) {
    legacy |= model.tensors()[i].name.starts_with("model_weights/");
    if (const std::optional<Key> key = keyOf(model.tensors()[i])) unclaimed.emplace(*key, i);
  }

  std::vector<LayerWeights> matched;
  std::map<std::string, int> seen;
  for (const KerasLayer& layer : layers) {
    const int number = seen[layer.className]++;
    const std::string group =
        lowerCased(layer.className) + (number > 0 ? std::to_string(number) : "");
    LayerWeights weights{layer};
    for (const KerasWeight& weight : weightsOf(layer)) {
      const auto found =
          unclaimed.find(legacy ? Key{layer.name, weight.part}
                                : Key{group, std::to_string(weights.tensors.size())});
      if (found == unclaimed.end()) {
        refuse(fmt::format("lacks the {} of its layer {}", weight.part, inQuotes(layer.name)));
      }
      weights.tensors.push_back(unclaimed.extract(found).mapped());
    }
    if (!weights.tensors.empty()) matched.push_back(std::move(weights));
  }
  if (!unclaimed.empty()) {
    refuse(fmt::format("has weights that Uni-Quant has no place for, such as {}",
                       inQuotes(model.tensors()[unclaimed.begin()->second].name)));
  }
  return matched;
}

std::string withBuildShapes(const std::string& config, const Model& model,
                            const std::vector<LayerWeights>& layers) {
  std::map<std::string, const LayerWeights*> shapeless;
  for (const LayerWeights& weights : layers) {
    if (weights.layer.inputShape.empty()) shapeless[weights.layer.name] = &weights;
  }
  if (shapeless.empty()) return config;

  Json root = parseJson(config, model.catalogue().path, "its Keras model");
  // Keras 3, which alone says batch_shape, finds a class only with its module.
  const bool needsModules =
      !root.contains("module") && at(root, "/config/layers/0/config/batch_shape").is_array();
  if (needsModules) {
    const bool sequential = root["class_name"] == "Sequential";
    root["module"] = sequential ? "keras" : "keras.src.models.functional";
    const Json input = at(root, "/config/layers/0/config/batch_shape");
    if (sequential) root["build_config"] = {{"input_shape", input}};
  }
  std::size_t rank = 2;
  for (Json& entry : root["config"].is_array() ? root["config"] : root["config"]["layers"]) {
    if (needsModules && entry.is_object()) entry["module"] = "keras.layers";
    for (const char* known : {"/config/batch_shape", "/config/batch_input_shape",
                              "/inbound_nodes/0/args/0/config/shape"}) {
      if (at(entry, known).is_array()) rank = at(entry, known).size();
    }
    const Json& name = at(entry, "/config/name");
    const auto found = name.is_string() ? shapeless.find(name.get<std::string>()) : shapeless.end();
    if (found != shapeless.end()) {
      const KerasLayer& layer = found->second->layer;
      if (layer.known->kind == Kind::Convolution) rank = layer.kernelSize.size() + 2;
      if (layer.known->kind == Kind::Recurrent) rank = 3;
      entry["build_config"] = {{"input_shape", inputShapeOf(*found->second, model, rank)}};
    }
    rank = rankAfter(entry, rank);
  }
  return dumpJson(root, model.catalogue().path);
}

}  // namespace quantscope
