#include "engine/architecture/model_config.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/errors.h"
#include "engine/io/input_file.h"
#include "engine/io/json_file.h"
#include "engine/io/limits.h"
#include "engine/model/usual_names.h"
#include "engine/platform/encoding.h"
#include "engine/text.h"

namespace quantscope {
namespace {

using Json = nlohmann::json;

/// Python writes these, though JSON lacks them. They pass through the parser as marked strings.
constexpr std::string_view kPythonNumbers[] = {"NaN", "Infinity", "-Infinity"};

std::string markedString(std::string_view word) { return fmt::format(R"("\u0000{}")", word); }

Json parseConfig(std::string_view text, const std::filesystem::path& path) {
  std::string strict;
  bool inString = false;
  while (!text.empty()) {
    const auto* const word = std::ranges::find_if(
        kPythonNumbers, [&](std::string_view number) { return text.starts_with(number); });
    if (!inString && word != std::end(kPythonNumbers)) {
      strict += markedString(*word);
      text.remove_prefix(word->size());
      continue;
    }
    inString ^= text.front() == '"';
    const std::string_view character = text.substr(0, text.front() == '\\' ? 2 : 1);
    strict += character;
    text.remove_prefix(character.size());
  }
  Json config = parseJson(strict, path, "the file");
  if (!config.is_object()) throw FileError(path, "is damaged: it is not a JSON object");
  return config;
}

std::string textAt(const Json& config, const char* key) {
  const auto found = config.find(key);
  return found != config.end() && found->is_string() ? found->get<std::string>() : "";
}

}  // namespace

bool ModelConfig::isCausalLm() const {
  return className.ends_with("ForCausalLM") || className.ends_with("LMHeadModel");
}

std::vector<std::string> ModelConfig::quantizationKeys() const {
  std::vector<std::string> keys{"quantization_config"};
  // Each tower of a model like CLIP also loads by itself, and then sees only its own part.
  const bool hasTowers =
      className.ends_with("Model") || className.ends_with("ForImageClassification");
  for (const std::string tower : {"text_config", "vision_config"}) {
    if (hasTowers && values->contains(tower) && values->at(tower).is_object()) {
      keys.push_back(tower + "/quantization_config");
    }
  }
  return keys;
}

void ModelConfig::requireNoRotations() const {
  for (const char* owner : {"/quantization_config", "/compression_config", ""}) {
    const Json::json_pointer groups(owner + std::string("/transform_config/config_groups"));
    if (!values->contains(groups)) continue;
    for (const auto& [name, group] : values->at(groups).items()) {
      if (!group.contains("apply")) continue;
      for (const Json& use : group["apply"]) {
        if (textAt(use, "location").starts_with("weight_")) continue;
        throw FileError(
            path, fmt::format("its transform_config rotates activations by {}, which an export "
                              "would not do; open the model as it was before it was rotated",
                              inQuotes(name)));
      }
    }
  }
}

std::string ModelConfig::with(const Changes& changes) const {
  if (changes.empty()) return text;
  Json config = *values;
  for (const auto& [key, value] : changes) {
    const Json::json_pointer member("/" + key);
    config[member.parent_pointer()].erase(member.back());
    if (!value.empty()) config[member] = Json::parse(value);
  }
  std::string changed = config.dump(2) + "\n";
  for (const std::string_view word : kPythonNumbers) {
    const std::string marked = markedString(word);
    for (std::size_t at = 0; (at = changed.find(marked, at)) != std::string::npos;) {
      changed.replace(at, marked.size(), word);
    }
  }
  return changed;
}

bool mayHaveConfig(std::string_view format) {
  return format == "safetensors" || format == "PyTorch" || format.starts_with("quantscope");
}

ModelConfig loadModelConfig(const std::filesystem::path& path) {
  const std::optional<std::string> text = toUtf8(InputFile(path).peek(0, limits::kHeaderBytes));
  if (!text) throw FileError(path, "is not text in UTF-8 or UTF-16");
  const auto values = std::make_shared<const Json>(parseConfig(*text, path));
  const Json& json = *values;
  ModelConfig config{.path = path,
                     .text = *text,
                     .values = values,
                     .modelType = textAt(json, "model_type"),
                     .quantized = json.contains("quantization_config")};
  for (const char* key : {"model_type", "architectures", "architecture", "_class_name"}) {
    config.describesModel |= json.contains(key);
  }
  for (const char* key : {"torch_dtype", "dtype"}) {
    const std::optional<DataType> type = dataTypeNamed(textAt(json, key));
    if (type && isFloating(*type) && bytesOf(*type) > 1) config.type = type;
  }
  if (const auto tied = json.find("tie_word_embeddings");
      tied != json.end() && tied->is_boolean()) {
    config.tiesEmbeddings = tied->get<bool>();
  }
  if (const auto classes = json.find("architectures"); classes != json.end() &&
                                                       classes->is_array() && !classes->empty() &&
                                                       classes->front().is_string()) {
    config.className = classes->front().get<std::string>();
  }
  return config;
}

std::optional<ModelConfig> configBeside(const std::filesystem::path& file) {
  const std::filesystem::path path =
      (file.has_parent_path() ? file.parent_path() : ".") / "config.json";
  if (std::error_code ignored; !exists(symlink_status(path, ignored))) return std::nullopt;
  if (isUsualModelName(file.filename().native())) return loadModelConfig(path);
  try {
    ModelConfig config = loadModelConfig(path);
    return config.describesModel ? std::optional(std::move(config)) : std::nullopt;
  } catch (const FileError&) {
    return std::nullopt;
  }
}

}  // namespace quantscope
