#include "engine/targets/folder/older_settings.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/architecture/model_spec.h"

namespace quantscope {
namespace {

/// The last of every so many layers sees the whole text. Null if `types` has no such pattern.
nlohmann::json windowPatternOf(const nlohmann::json& types) {
  if (!types.is_array()) return {};
  const auto period = std::find(types.begin(), types.end(), "full_attention") - types.begin() + 1;
  for (std::int64_t layer = 0; layer < std::ssize(types); ++layer) {
    if ((types[layer] == "full_attention") != ((layer + 1) % period == 0)) return {};
  }
  return period;
}

/// `prefix` is where the settings of `decoder` lie in the config.
void addOlderNames(const nlohmann::json& decoder, const std::string& prefix,
                   ModelConfig::Changes& changes) {
  const auto valueAt = [&](const std::string& path) { return settingAt(decoder, path); };
  const auto supply = [&](const std::string& key, const nlohmann::json& value) {
    if (valueAt("/" + key).is_null() && !value.is_null())
      changes[prefix + key] = value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  };
  for (const std::string rope : {"/rope_parameters", "/rope_parameters/full_attention"}) {
    supply("rope_theta", valueAt(rope + "/rope_theta"));
    supply("partial_rotary_factor", valueAt(rope + "/partial_rotary_factor"));
    const nlohmann::json type = valueAt(rope + "/rope_type");
    if (!type.is_string() || type == "default") continue;
    nlohmann::json scaling = valueAt(rope);
    scaling["type"] = type;  // mlx-lm's Phi-3 knows no other name.
    supply("rope_scaling", scaling);
  }
  supply("rope_local_base_freq", valueAt("/rope_parameters/sliding_attention/rope_theta"));
  const nlohmann::json family = valueAt("/model_type");
  if (family == "gemma3_text") {
    supply("sliding_window_pattern", valueAt("/_sliding_window_pattern"));
    supply("sliding_window_pattern", windowPatternOf(valueAt("/layer_types")));
  }
  if (family == "qwen3_moe" || family == "qwen3_vl_moe_text")
    supply("num_experts", valueAt("/num_local_experts"));
  if (family == "qwen3_vl_moe_text") supply("norm_topk_prob", true);  // As it always is.
  // mlx-lm's Llama 4 needs the key.
  if (family == "llama4_text" && !decoder.contains("rope_scaling"))
    changes.emplace(prefix + "rope_scaling", "null");
}

}  // namespace

nlohmann::json settingAt(const nlohmann::json& config, const std::string& path) {
  const nlohmann::json::json_pointer pointer(path);
  return config.contains(pointer) ? config.at(pointer) : nlohmann::json();
}

ModelConfig::Changes spelledOutSettingsOf(const SourceFolder& source) {
  const nlohmann::json& config = *source.config.value().values;
  const bool hasOwnHead = std::ranges::any_of(source.model->tensors(), [&](const TensorInfo& any) {
    return specOf(source.model->catalogue()).of(any.name).place.role == LayerRole::Head;
  });
  const char* ties = hasOwnHead ? "false" : "true";

  ModelConfig::Changes changes;
  addOlderNames(config, "", changes);
  if (!source.config->tiesEmbeddings) changes["tie_word_embeddings"] = ties;
  if (const nlohmann::json text = settingAt(config, "/text_config"); text.is_object()) {
    addOlderNames(text, "text_config/", changes);
    if (!text.contains("tie_word_embeddings")) changes["text_config/tie_word_embeddings"] = ties;
  }
  return changes;
}

}  // namespace quantscope
