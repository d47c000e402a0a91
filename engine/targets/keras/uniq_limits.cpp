#include "engine/targets/keras/uniq_limits.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <regex>

#include "engine/analysis/quantizer.h"
#include "engine/io/json_file.h"
#include "engine/text.h"

namespace quantscope {
namespace {

constexpr std::string_view kUniqClasses[] = {
    "Dense", "Conv1D", "Conv2D", "GRU", "LayerNormalization", "BatchNormalization"};

/// The reader works out each layer's bytes from its config, by rules that fit only the usual case.
std::string_view whyMisread(const KerasLayer& layer) {
  using Kind = KerasClass::Kind;
  if (layer.known == nullptr) return {};
  if (layer.className == "GRU") return "is a GRU";
  const Kind kind = layer.known->kind;
  if (kind == Kind::Normalization || kind == Kind::BatchNormalization) {
    if (!layer.hasGamma || !layer.hasBeta) return "has no gamma or no beta";
    const bool overLastAxis =
        layer.axes.size() == 1 &&
        (layer.axes[0] == -1 || layer.axes[0] == std::ssize(layer.inputShape) - 1);
    return overLastAxis ? "" : "normalizes over other axes than the last";
  }
  if (!layer.hasBias) return "has no bias";
  if (layer.groups > 1) return "is a grouped convolution";
  const bool deepInput = kind == Kind::Dense && layer.inputShape.size() > 2 &&
                         layer.inputShape[1] != layer.inputShape.back();
  return deepInput ? "is a Dense layer whose input has more than two axes" : "";
}

std::string textIn(const nlohmann::json& object, const char* key) {
  return object.contains(key) && object[key].is_string() ? object[key].get<std::string>() : "";
}

bool isAmong(const std::string& name, const std::regex& names) {
  constexpr std::size_t kLongestName = 64;  // Matching recurses on each letter.
  return name.size() <= kLongestName && std::regex_match(name, names);
}

/// Whether a layer, or a function or object in its config, comes from outside Keras.
bool hasForeignPart(const nlohmann::json& part) {
  static const std::regex kActivations(
      "linear|(leaky_)?relu|relu6|[cgs]?elu|glu|mish|(hard_)?(sigmoid|silu|swish|tanh|shrink)|"
      "exponential|log_(sigmoid|softmax)|soft(max|plus|sign|_shrink)|sparse(max|_plus|_sigmoid)|"
      "squareplus|tanh_shrink|threshold");
  if (!part.is_structured()) return false;
  const std::string module = textIn(part, "module");
  const std::string activation = textIn(part, "activation");
  return (part.contains("module") && module != "keras" && !module.starts_with("keras.")) ||
         textIn(part, "class_name") == "__lambda__" ||
         (!activation.empty() && !isAmong(activation, kActivations)) ||
         std::ranges::any_of(part, hasForeignPart);
}

/// A legacy file has a bare name for each class, and so for operations such as `x + y`.
bool isUnknownLegacyLayer(const nlohmann::json& layer) {
  static const std::regex kLayers(
      "Dense|Conv[12]D|(Batch|Layer|Unit)Normalization|Activation|(Leaky)?ReLU|ELU|Softmax|"
      "(Alpha|Gaussian|Spatial)?Dropout([123]D)?|GaussianNoise|ActivityRegularization|Identity|"
      "((Global)?(Average|Max)Pooling|ZeroPadding|Cropping|UpSampling)[123]D|Flatten|Reshape|"
      "Permute|RepeatVector|Masking|Add|Subtract|Multiply|Average|Maximum|Minimum|Concatenate|Dot|"
      "Attention|Rescaling|Resizing|CenterCrop|"
      "Random(Brightness|Contrast|Crop|Flip|Rotation|Translation|Zoom)");
  const std::string name = textIn(layer, "class_name");
  if (layer.contains("registered_name") || name == "InputLayer") return false;
  return !isAmong(name, kLayers) || !layer.contains("/config/trainable"_json_pointer);
}

/// The reader rebuilds the model with Keras 3, in safe mode and without the user's classes.
std::string whyNotRebuilt(const nlohmann::json& model) {
  const nlohmann::json& config = model.at("config");
  const auto hasKeras2Input = [](const nlohmann::json& layer) {
    return layer.contains("/config/batch_input_shape"_json_pointer);
  };
  if (!config.is_object() || !model.contains("module") ||
      std::ranges::any_of(config.at("layers"), hasKeras2Input)) {
    return "it was saved by Keras 2; load it in Keras 3 and save it as .keras, or export it as "
           "simulated";
  }
  for (const nlohmann::json& layer : config.at("layers")) {
    const std::string name = textIn(layer, "class_name");
    if (name == "Lambda" || hasForeignPart(layer)) {
      return fmt::format("its layer of the class {} needs code of your own; export it as simulated",
                         inQuotes(name));
    }
    if (isUnknownLegacyLayer(layer)) {
      return fmt::format(
          "a legacy file does not say where the class {} comes from; save the model as .keras, or "
          "export it as simulated",
          inQuotes(name));
    }
  }
  return {};
}

std::int64_t lostVariances(Quantizer& quantizer, const ModelPointer& model,
                           const TensorResult& result) {
  if (!result.assignment.scheme) return 0;
  std::int64_t lost = 0;
  Task uncounted;
  quantizer.reconstruct(model, result, {0, model->tensors()[result.tensor].elements()}, uncounted,
                        [&](Range, std::span<const float> before, std::span<const float> after) {
                          for (std::size_t i = 0; i < before.size(); ++i) {
                            lost += before[i] > 0 && after[i] <= 0 ? 1 : 0;
                          }
                        });
  return lost;
}

/// The smallest scheme that loses none of `variances`, as long as it still saves much.
std::optional<std::string_view> schemeThatSpares(Quantizer& quantizer, const ModelPointer& model,
                                                 std::span<const std::size_t> variances) {
  for (const char* scheme : {"uniquant8", "uniquant8:b16", "uniquant8:b8", "uniquant8:b4"}) {
    Task uncounted;
    const auto loses = [&](const ResultPointer& result) {
      return lostVariances(quantizer, model, *result) > 0;
    };
    if (std::ranges::none_of(
            quantizer.analyzeTensors(model, variances, parseScheme(scheme), uncounted), loses)) {
      return scheme;
    }
  }
  return std::nullopt;
}

}  // namespace

void requireKnownLayers(const std::vector<KerasLayer>& layers, const std::filesystem::path& path) {
  for (const KerasLayer& layer : layers) {
    if (layer.nested) {
      throw FileError(
          path,
          "holds a model within the model, which Uni-Quant cannot read; export it as simulated");
    }
    if (layer.known == nullptr || std::ranges::count(kUniqClasses, layer.className) > 0) continue;
    throw FileError(path, fmt::format("its layer {} is of the class {}, which Uni-Quant cannot "
                                      "read; export it as simulated",
                                      inQuotes(layer.name), layer.className));
  }
}

void requireReadableByUniQuant(const std::string& config, const std::filesystem::path& path) {
  for (const KerasLayer& layer : parseKerasLayers(config, path)) {
    const std::string_view reason = whyMisread(layer);
    if (reason.empty()) continue;
    throw FileError(path, fmt::format("its layer {} {}, which Uni-Quant's reader gets wrong; "
                                      "export it as simulated",
                                      inQuotes(layer.name), reason));
  }
  const std::string reason = whyNotRebuilt(parseJson(config, path, "its Keras model"));
  if (!reason.empty()) throw FileError(path, "Uni-Quant cannot rebuild this model, as " + reason);
}

std::string withoutTraining(const std::string& config, const std::filesystem::path& path) {
  nlohmann::json model = parseJson(config, path, "its Keras model");
  return model.erase("compile_config") > 0 ? dumpJson(model, path) : config;
}

void requirePositiveVariances(const ExportInput& input, Task& task) {
  std::vector<std::size_t> variances;
  for (const ResultPointer& result : input.results) {
    const TensorInfo& tensor = input.model->tensors()[result->tensor];
    if (tensor.purpose == Purpose::Variances) variances.push_back(result->tensor);
  }
  if (variances.empty()) return;

  Quantizer quantizer({.choice = DeviceChoice::Cpu, .threads = 1});
  std::int64_t lost = 0;
  std::string example;
  for (const std::size_t tensor : variances) {
    task.advance(0);
    lost += lostVariances(quantizer, input.model, *input.results[tensor]);
    if (lost > 0 && example.empty()) example = input.model->tensors()[tensor].name;
  }
  if (lost == 0) return;
  const auto safer = schemeThatSpares(quantizer, input.model, variances);
  throw FileError(
      input.subject,
      fmt::format("Uni-Quant quantizes normalization layers too, and under {} {} would become "
                  "zero, first in {}, which changes the network's answers; {}export it as "
                  "simulated, which keeps them",
                  shortName(input.defaultScheme), formatCount(lost, "positive variance"),
                  inQuotes(example), safer ? fmt::format("choose {}, or ", *safer) : ""));
}

}  // namespace quantscope
