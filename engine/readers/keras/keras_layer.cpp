#include "engine/readers/keras/keras_layer.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "engine/errors.h"
#include "engine/io/json_file.h"
#include "engine/io/limits.h"
#include "engine/platform/encoding.h"
#include "engine/text.h"

namespace quantscope {
namespace {

using Json = nlohmann::json;
using Kind = KerasClass::Kind;
using Shape = std::vector<std::int64_t>;

constexpr auto kClasses = std::to_array<KerasClass>({
    {"Dense", Kind::Dense},
    {"Conv1D", Kind::Convolution},
    {"Conv2D", Kind::Convolution},
    {"Conv3D", Kind::Convolution},
    {"GRU", Kind::Recurrent, 3},
    {"LSTM", Kind::Recurrent, 4},
    {"SimpleRNN", Kind::Recurrent, 1},
    {"LayerNormalization", Kind::Normalization},
    {"BatchNormalization", Kind::BatchNormalization},
    {"Embedding", Kind::Embedding},
});

/// Null where `object` is none or lacks the key.
const Json& member(const Json& object, const char* key) {
  static const Json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

bool flag(const Json& value, bool absent) {
  return value.is_boolean() ? value.get<bool>() : absent;
}

std::string text(const Json& value) {
  return value.is_string() ? printable(value.get_ref<const std::string&>()) : "";
}

std::int64_t number(const Json& value) {
  const bool usable = value.is_number_integer() &&
                      std::abs(value.get<double>()) <= static_cast<double>(limits::kElements);
  return usable ? value.get<std::int64_t>() : 0;
}

/// Takes a list, a tuple as Keras serializes one, or a single number.
Shape numbers(const Json& value) {
  const Json& list = value.is_object() ? member(member(value, "config"), "value") : value;
  Shape all;
  for (const Json& item : list) {
    all.push_back(number(item));
    if (std::ssize(all) > limits::kRank) return {};
  }
  return all;
}

KerasLayer parseLayer(const Json& entry) {
  const Json& config = member(entry, "config");
  KerasLayer layer{.className = text(member(entry, "class_name")),
                   .name = text(member(config, "name")),
                   .equation = text(member(config, "equation"))};
  const auto* const known = std::ranges::find(kClasses, layer.className, &KerasClass::name);
  if (known == kClasses.end()) return layer;
  layer.known = known;

  const bool rootMeanSquare = flag(member(config, "rms_scaling"), false);
  layer.hasBias = flag(member(config, "use_bias"), true);
  layer.hasGamma = flag(member(config, "scale"), true) || rootMeanSquare;
  layer.hasBeta = flag(member(config, "center"), true) && !rootMeanSquare;
  layer.resetAfter = flag(member(config, "reset_after"), known->name == "GRU");
  layer.channelsFirst = text(member(config, "data_format")) == "channels_first";
  for (const char* key : {"units", "filters", "output_dim"}) {
    layer.outputs = std::max(layer.outputs, number(member(config, key)));
  }
  layer.vocabulary = number(member(config, "input_dim"));
  layer.groups = std::max<std::int64_t>(number(member(config, "groups")), 1);
  layer.kernelSize = numbers(member(config, "kernel_size"));
  if (config.contains("axis")) layer.axes = numbers(member(config, "axis"));
  layer.inputShape = numbers(member(member(entry, "build_config"), "input_shape"));
  return layer;
}

/// Null unless `model` is one. Old sequential models have the list in place of their config.
const Json& layerListOf(const Json& model) {
  const Json& config = member(model, "config");
  return config.is_array() ? config : member(config, "layers");
}

void addLayers(const Json& list, bool nested, std::vector<KerasLayer>& layers) {
  for (const Json& entry : list) {
    if (const Json& inner = layerListOf(entry); inner.is_array()) {
      addLayers(inner, true, layers);
    } else if (entry.is_object()) {
      layers.push_back(parseLayer(entry));
      layers.back().nested = nested;
    }
  }
}

/// `axis` counts from the end if it is negative.
std::int64_t inputLength(const KerasLayer& layer, std::int64_t axis) {
  const std::int64_t rank = std::ssize(layer.inputShape);
  if (axis < 0) axis += rank;
  return axis >= 0 && axis < rank ? layer.inputShape[static_cast<std::size_t>(axis)] : 0;
}

std::vector<KerasWeight> normalizationWeights(const KerasLayer& layer) {
  Shape shape;
  for (const std::int64_t axis : layer.axes) shape.push_back(inputLength(layer, axis));
  if (shape.empty()) shape.push_back(0);
  std::vector<KerasWeight> weights;
  if (layer.hasGamma) weights.push_back({"gamma", shape});
  if (layer.hasBeta) weights.push_back({"beta", shape});
  if (layer.known->kind == Kind::BatchNormalization) {
    weights.push_back({"moving_mean", shape});
    weights.push_back({"moving_variance", shape});
  }
  return weights;
}

}  // namespace

const KerasClass* kerasClassOf(std::string_view name) {
  const std::size_t last = name.find_last_not_of("0123456789");
  if (last != std::string_view::npos && name[last] == '_') name = name.substr(0, last);
  std::string plain = lowerCased(name);
  std::erase(plain, '_');
  const auto* const found = std::ranges::find_if(
      kClasses, [&](const KerasClass& known) { return lowerCased(known.name) == plain; });
  return found == kClasses.end() ? nullptr : found;
}

std::vector<KerasWeight> weightsOf(const KerasLayer& layer) {
  if (layer.known == nullptr) return {};
  std::vector<KerasWeight> weights;
  Shape bias{layer.outputs};
  switch (layer.known->kind) {
    case Kind::Dense:
      weights = {{"kernel", {inputLength(layer, -1), layer.outputs}}};
      break;
    case Kind::Convolution: {
      Shape kernel = layer.kernelSize.empty() ? Shape{0} : layer.kernelSize;
      kernel.push_back(inputLength(layer, layer.channelsFirst ? 1 : -1) / layer.groups);
      kernel.push_back(layer.outputs);
      weights = {{"kernel", kernel}};
      break;
    }
    case Kind::Recurrent: {
      const std::int64_t width = layer.known->gates * layer.outputs;
      weights = {{"kernel", {inputLength(layer, -1), width}},
                 {"recurrent_kernel", {layer.outputs, width}}};
      bias = layer.resetAfter ? Shape{2, width} : Shape{width};
      break;
    }
    case Kind::Normalization:
    case Kind::BatchNormalization:
      return normalizationWeights(layer);
    case Kind::Embedding:
      return {{"embeddings", {layer.vocabulary, layer.outputs}}};
  }
  if (layer.hasBias) weights.push_back({"bias", bias});
  return weights;
}

std::vector<KerasLayer> parseKerasLayers(std::string_view json, const std::filesystem::path& file) {
  const std::optional<std::string> utf8 = toUtf8(std::string(json));
  if (!utf8) throw FileError(file, "its Keras model is not text in UTF-8 or UTF-16");
  const Json model = parseJson(*utf8, file, "its Keras model");
  const Json& list = layerListOf(model);
  if (!list.is_array()) {
    throw FileError(file, "its Keras model lists no layers, as is so for a subclass of Model");
  }
  std::vector<KerasLayer> layers;
  addLayers(list, false, layers);
  return layers;
}

}  // namespace quantscope
