#include "engine/architecture/hyperparameters.h"

#include <map>
#include <nlohmann/json.hpp>
#include <span>
#include <string>

#include "engine/text.h"

namespace quantscope {
namespace {

/// A family may have several rows.
struct FamilyDefaults {
  const char* modelTypes;
  const char* settings;
};

// A pattern of n means that every nth layer sees the whole context, and 0 that none does.
constexpr FamilyDefaults kFamilyDefaults[] = {
    {"llama mistral",
     R"({"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32})"},
    {"llama", R"({"max_position_embeddings": 2048})"},
    {"mistral", R"({"num_key_value_heads": 8, "sliding_window": 4096})"},
    {"mistral ministral ministral3 mixtral phi3 phi4_multimodal phimoe starcoder2 qwen3_moe moshi "
     "voxtral_realtime_text kyutai_speech_to_text",
     R"({"sliding_window_pattern": 0})"},
    {"qwen2 qwen3", R"({"max_position_embeddings": 32768, "sliding_window": 4096})"},
    {"qwen2 qwen3 qwen2_vl qwen2_vl_text qwen2_5_vl qwen2_5_vl_text qwen2_5_omni_text",
     R"({"max_window_layers": 28})"},
    {"qwen2 qwen3 qwen2_vl qwen2_vl_text qwen2_5_vl qwen2_5_vl_text qwen2_5_omni_text qwen2_moe "
     "qwen3_moe",
     R"({"use_sliding_window": false})"},
    {"qwen3_next qwen3_5_text qwen3_5_moe_text", R"({"full_attention_interval": 4})"},
    {"falcon_h1", R"({"full_attention_interval": 1})"},
    {"gemma2 gemma3 gemma3_text",
     R"({"num_attention_heads": 8, "num_key_value_heads": 4, "sliding_window": 4096})"},
    {"gemma2 gpt_oss vaultgemma", R"({"sliding_window_pattern": 2})"},
    {"gemma3 gemma3_text", R"({"sliding_window_pattern": 6})"},
    {"gemma3n_text", R"({"sliding_window_pattern": 5})"},
    {"gemma4_text gemma4_unified_text diffusion_gemma_text", R"({"global_head_dim": 512})"},
    {"gemma4_text gemma4_unified_text", R"({"attention_k_eq_v": false})"},
    {"cohere2 exaone4 exaone_moe olmo3", R"({"sliding_window_pattern": 4})"},
    {"llama4_text", R"({"attention_chunk_size": 8192, "no_rope_layer_interval": 4})"},
    {"gpt_oss", R"({"head_dim": 64})"},
    {"beam hy_v3 minicpm5_moe zaya ernie4_5 flint inkling2_text inkling_text kolibri1 laguna "
     "lara_mini llama4_text mellum "
     "minimax_m2 minimax_m3_vl_text muse_glimmer_text paddleocr_vl_text qwen3 qwen3_vl_text "
     "seed_oss solar_open",
     R"({"head_dim": 128})"},
    {"mimo_v2_flash", R"({"head_dim": 192})"},
    {"gemma gemma2 gemma3 gemma3_text gemma3n_text gemma4_text gemma4_unified_text "
     "qwen3_5_moe_text qwen3_5_text qwen3_next qwen4_moe_text qwen4_text vaultgemma",
     R"({"head_dim": 256})"},
    {"deepseek_v4", R"({"head_dim": 512})"},
    {"falcon gpt_bigcode", R"({"multi_query": true})"},
};

constexpr FamilyDefaults kGgufDefaults[] = {
    {"llama phi3", R"({"attention.sliding_window_pattern": 1})"},
    {"gemma2 gpt-oss", R"({"attention.sliding_window_pattern": 2})"},
    {"gemma2", R"({"attention.sliding_window": 4096})"},
    {"cohere2 olmo2", R"({"attention.sliding_window_pattern": 4})"},
    {"gemma3n", R"({"attention.sliding_window_pattern": 5})"},
    {"gemma3", R"({"attention.sliding_window_pattern": 6})"},
    {"llama4", R"({"attention_chunk_size": 8192, "attention.sliding_window_pattern": 4})"},
    {"qwen3next qwen35 qwen35moe", R"({"full_attention_interval": 4})"},
    {"falcon-h1", R"({"full_attention_interval": 1})"},
};

/// By model type. The empty one stands for all that are unknown.
using DefaultsTable = std::map<std::string_view, nlohmann::json>;

DefaultsTable defaultsTableOf(std::span<const FamilyDefaults> rows) {
  DefaultsTable table;
  table[""] = nlohmann::json::object();
  for (const FamilyDefaults& row : rows) {
    const nlohmann::json settings = nlohmann::json::parse(row.settings);
    for (const std::string_view type : partsOf(row.modelTypes, " ")) table[type].update(settings);
  }
  return table;
}

}  // namespace

const nlohmann::json& defaultsOf(std::string_view modelType) {
  static const DefaultsTable table = defaultsTableOf(kFamilyDefaults);
  return table.at(table.contains(modelType) ? modelType : "");
}

const nlohmann::json& ggufDefaultsOf(std::string_view architecture) {
  static const DefaultsTable table = defaultsTableOf(kGgufDefaults);
  return table.at(table.contains(architecture) ? architecture : "");
}

nlohmann::json withDefaults(nlohmann::json config) {
  const auto type = config.find("model_type");
  if (type == config.end() || !type->is_string()) return config;
  const nlohmann::json& defaults = defaultsOf(type->get<std::string>());
  for (const auto& [key, value] : defaults.items()) config.emplace(key, value);
  return config;
}

nlohmann::json decoderSettingsOf(const nlohmann::json& config) {
  const nlohmann::json* part = &config;
  for (const char* key :
       {"thinker_config", "text_config", "llm_config", "language_config", "decoder"}) {
    if (part->contains(key) && part->at(key).is_object()) part = &part->at(key);
  }
  nlohmann::json settings = withDefaults(*part);
  // Voxtral has a default of its own for the Llama within it.
  if (config.contains("model_type") && config.at("model_type") == "voxtral")
    settings.emplace("head_dim", 128);
  return settings;
}

}  // namespace quantscope
