#include "engine/targets/gguf/architecture.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/targets/gguf/architectures/rows.h"
#include "engine/text.h"

namespace quantscope::gguf {
namespace {

/// Models that run their `text_config` on text as if it stood alone.
constexpr std::string_view kMultimodalTypes[] = {"gemma3",   "gemma4",  "llava",      "llava_next",
                                                 "mistral3", "qwen3_5", "qwen3_5_moe"};

std::optional<ArchitectureRow> rowOf(std::string_view modelType) {
  for (const auto rows : {llamaRows, qwenRows, gemmaRows, gptRows, deepseekRows, bertRows}) {
    for (const ArchitectureRow& row : rows()) {
      if (row.modelType == modelType) return row;
    }
  }
  return std::nullopt;
}

bool isMultimodal(std::string_view modelType) {
  return std::ranges::count(kMultimodalTypes, modelType) > 0;
}

bool looksBothWays(const Settings& config) {
  // Gemma 4 says "vision" where only the tokens of a picture do.
  const nlohmann::json* tokens = config.find("use_bidirectional_attention");
  return !config.flag("is_causal", true) || (tokens && *tokens != false && *tokens != "vision");
}

}  // namespace

bool isConvertible(std::string_view modelType) {
  return isMultimodal(modelType) || rowOf(modelType).has_value();
}

Architecture readArchitecture(const Settings& config, std::int64_t mostLayers, Folder& folder,
                              Metadata& metadata) {
  const bool multimodal = isMultimodal(config.text("model_type", ""));
  const Settings text = multimodal ? config.part("text_config") : config;
  const std::string modelType = text.text("model_type", "");
  const std::optional<ArchitectureRow> row = rowOf(modelType);
  if (!row) config.refuse("there is no conversion for its model_type " + inQuotes(modelType));

  Blueprint model(row->name, text.withDefaults(row->defaults), mostLayers, folder, metadata);
  row->describe(model);
  if (looksBothWays(text)) {
    if (!row->mayLookBothWays) config.refuse("its attention is bidirectional");
    model.declareFlag("attention.causal", false);
  }
  model.result.multimodal = multimodal;
  model.result.tied |= config.flag("tie_word_embeddings", false);
  return std::move(model.result);
}

}  // namespace quantscope::gguf
