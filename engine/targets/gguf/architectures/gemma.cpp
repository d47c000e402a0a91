// Gemma 2, 3 and 4.

#include <fmt/core.h>

#include <algorithm>

#include "engine/targets/gguf/architectures/rows.h"
#include "engine/text.h"

namespace quantscope::gguf {
namespace {

void readGemma(Blueprint& model) {
  model.requireText("hidden_activation", {"gelu_pytorch_tanh", "gelu_new"});
  model.readDecoder();
  for (const std::string& block : model.blocks) {
    model.addNorms(block, {"attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm"});
  }
}

/// No key holds the scale of attention. llama.cpp knows the one model that has another by its
/// depth.
void addGemmaLayers(Blueprint& model, AttentionForm form, std::int64_t layersOf27b) {
  const std::int64_t scalar =
      model.layers == layersOf27b ? model.width / model.heads : model.headSize;
  model.require(model.config.positive("query_pre_attn_scalar", 256) == static_cast<double>(scalar),
                fmt::format("its query_pre_attn_scalar is not {}", scalar));
  for (const std::string& block : model.blocks) {
    model.addAttention(block, form);
    model.addFeedForward(block, model.config.size("intermediate_size"));
  }
  model.addOneToNorms();
}

void declareSlidingRope(Blueprint& model) {
  const Rope rope = ropeOf(model.config, 1e4, "sliding_attention");
  model.require(rope.type == "default" && rope.part == 1,
                "its sliding layers have a scaled or partial rope");
  model.declareFloat("rope.freq_base_swa", rope.base);
}

void describeGemma2(Blueprint& model) {
  readGemma(model);
  model.readWindow(2);
  declareRope(model, ropeOf(model.config), {.types = "linear"});
  for (const char* cap : {"attn_logit_softcapping", "final_logit_softcapping"}) {
    model.require(model.config.has(cap), fmt::format("it has no {}", cap));
    model.declareFloat(cap, model.config.positive(cap));
  }
  model.result.head = Architecture::Head::Never;
  addGemmaLayers(model, {}, 46);
}

void describeGemma3(Blueprint& model) {
  readGemma(model);
  model.readWindow(6);
  declareRope(model, ropeOf(model.config, 1e6, "full_attention"), {.types = "linear"});
  declareSlidingRope(model);
  model.require(!model.config.has("attn_logit_softcapping"), "it has an attn_logit_softcapping");
  model.declareFloat("final_logit_softcapping",
                     model.config.positive("final_logit_softcapping", 0));
  addGemmaLayers(model, {.normsHeads = true}, 62);
}

struct Gemma4Heads {
  std::int64_t size = 0;
  std::int64_t keys = 0;
};

/// Of the layers with full attention. Where they differ from each other, the shapes will not fit.
Gemma4Heads fullHeadsOf(const Blueprint& model) {
  const Settings& config = model.config;
  Gemma4Heads heads{model.headSize, model.keyHeads};
  if (!config.has("per_layer_config")) {
    heads.size = config.size("global_head_dim", 512);
    if (config.flag("attention_k_eq_v", false)) {
      heads.keys = config.size("num_global_key_value_heads", heads.keys);
    }
  }
  const Settings layers = config.part("per_layer_config");
  for (const std::string& number : layers.keys()) {
    const Settings layer = layers.part(number.c_str());
    for (const std::string& key : layer.keys()) {
      model.require(key == "head_dim" || key == "num_key_value_heads",
                    "its per_layer_config sets " + inQuotes(key));
    }
    heads = {layer.size("head_dim", heads.size), layer.size("num_key_value_heads", heads.keys)};
  }
  if (heads.size > kLargestHead || heads.size % 2 != 0 || model.heads % heads.keys != 0) {
    config.damaged("has heads for full attention that cannot work");
  }
  return heads;
}

/// Full attention turns only the fastest frequencies. llama.cpp stops the rest by a huge divisor.
void declareProportionalRope(Blueprint& model, std::int64_t headSize) {
  const Rope rope = ropeOf(model.config, 1e6, "full_attention");
  model.require(rope.type == "proportional" && rope.scaling.positive("factor", 1) == 1,
                "its full attention has not the plain proportional rope");
  model.declareFloat("rope.freq_base", rope.base);
  std::vector<float> divisors(headSize / 2, 1e30F);
  const double turning = std::min(rope.part, 1.0) * static_cast<double>(divisors.size());
  std::fill_n(divisors.begin(), static_cast<std::size_t>(turning), 1.0F);
  model.result.ropeTensors["rope_freqs.weight"] = std::move(divisors);
}

/// Gives the first layer that takes its keys and values from an earlier one.
std::int64_t addGemma4Attention(Blueprint& model) {
  std::vector<bool> sliding = model.fullLayers(6, "sliding_attention");
  sliding.back() = true;  // transformers gives the last layer full attention in any case.
  sliding.flip();
  model.declareFlags("attention.sliding_window_pattern", sliding);
  model.declare("attention.sliding_window", model.config.size("sliding_window", 512));
  const std::int64_t sharing =
      model.layers -
      model.declare("attention.shared_kv_layers", model.config.count("num_kv_shared_layers", 0));
  model.require(
      sharing == model.layers || (sharing >= 2 && sliding[sharing - 2] && !sliding[sharing - 1]),
      "its num_kv_shared_layers do not follow a sliding layer and a full one");

  const Gemma4Heads local{model.headSize, model.keyHeads};
  const Gemma4Heads full = fullHeadsOf(model);
  for (const std::string key :
       {"attention.key_length", "attention.value_length", "rope.dimension_count"}) {
    model.declare(key, full.size);
    model.declare(key + "_swa", local.size);
  }
  declareProportionalRope(model, full.size);
  declareSlidingRope(model);

  std::vector<std::int32_t> keyHeads;
  for (std::int64_t layer = 0; layer < model.layers; ++layer) {
    const std::string& block = model.blocks[layer];
    const auto [size, keys] = sliding[layer] ? local : full;
    keyHeads.push_back(static_cast<std::int32_t>(keys));
    model.add(block + "attn_q", {{model.heads * size, model.width}});
    model.add(block + "attn_q_norm", {{size}});
    model.add(block + "attn_output", {{model.width, model.heads * size}});
    if (layer >= sharing) {
      for (const char* unused : {"k_proj", "k_norm", "v_proj"}) {
        model.leaveOut(fmt::format("layers.{}.self_attn.{}", layer, unused));
      }
      continue;
    }
    model.add(block + "attn_k", {{keys * size, model.width}});
    model.add(block + "attn_k_norm", {{size}});
    if (sliding[layer] || !model.config.flag("attention_k_eq_v", false)) {
      model.add(block + "attn_v", {{keys * size, model.width}});
    }
  }
  if (full.keys != local.keys) model.declareList("attention.head_count_kv", keyHeads);
  return sharing;
}

void addPerLayerEmbedding(Blueprint& model) {
  const std::int64_t size = model.declare("embedding_length_per_layer_input",
                                          model.config.count("hidden_size_per_layer_input", 256));
  if (size == 0) return;
  model.add("per_layer_token_embd", {{model.result.vocabulary, model.layers * size}});
  model.add("per_layer_model_proj", {{model.layers * size, model.width}});
  model.add("per_layer_proj_norm", {{size}});
  for (const std::string& block : model.blocks) {
    model.add(block + "inp_gate", {{size, model.width}});
    model.add(block + "proj", {{model.width, size}});
    model.addNorms(block, {"post_norm"});
  }
}

void addGemma4Experts(Blueprint& model) {
  const std::int64_t experts = model.readExperts("num_experts", "top_k_experts");
  const std::int64_t inner =
      model.declare("expert_feed_forward_length", model.config.size("moe_intermediate_size"));
  model.result.takesFusedExperts = true;
  for (const std::string& block : model.blocks) {
    model.addExperts(block, experts, inner);
    model.addNorms(block, {"pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"});
    model.result.slots[block + "ffn_gate_inp.scale"] = {{model.width}};
    model.result.slots[block + "ffn_down_exps.scale"] = {{experts}};
  }
}

void describeGemma4(Blueprint& model) {
  const Settings& config = model.config;
  readGemma(model);
  model.declareFloat("final_logit_softcapping", config.positive("final_logit_softcapping", 0));
  model.result.names = {{"embed_tokens_per_layer", "per_layer_token_embd"},
                        {"per_layer_model_projection", "per_layer_model_proj"},
                        {"per_layer_projection_norm", "per_layer_proj_norm"},
                        {"per_layer_input_gate", "inp_gate"},
                        {"per_layer_projection", "proj"},
                        {"post_per_layer_input_norm", "post_norm"},
                        {"layer_scalar", "layer_output_scale.weight"},
                        {"router.proj", "ffn_gate_inp"},
                        {"router.scale", "ffn_gate_inp.scale"},
                        {"router.per_expert_scale", "ffn_down_exps.scale"},
                        {"pre_feedforward_layernorm_2", "pre_ffw_norm_2"},
                        {"post_feedforward_layernorm_1", "post_ffw_norm_1"},
                        {"post_feedforward_layernorm_2", "post_ffw_norm_2"}};
  const std::int64_t sharing = addGemma4Attention(model);
  const bool widens = config.flag("use_double_wide_mlp", false);
  std::vector<std::int32_t> lengths;
  for (const std::string& block : model.blocks) {
    const bool isWide = widens && std::ssize(lengths) >= sharing;
    const std::int64_t inner = config.size("intermediate_size") * (isWide ? 2 : 1);
    lengths.push_back(static_cast<std::int32_t>(inner));
    model.addFeedForward(block, inner);
    model.add(block + "layer_output_scale", {{1}});
  }
  if (widens) model.declareList("feed_forward_length", lengths);
  addPerLayerEmbedding(model);
  if (config.flag("enable_moe_block", false)) addGemma4Experts(model);
}

}  // namespace

std::vector<ArchitectureRow> gemmaRows() {
  return {{"gemma2", "gemma2", describeGemma2,
           R"({"tie_word_embeddings": true, "attn_logit_softcapping": 50,
               "final_logit_softcapping": 30})"},
          {"gemma3_text", "gemma3", describeGemma3,
           R"({"tie_word_embeddings": true, "vocab_size": 262208,
               "max_position_embeddings": 131072})"},
          {"gemma4_text", "gemma4", describeGemma4,
           R"({"tie_word_embeddings": true, "rope_parameters": {"full_attention":
               {"rope_type": "proportional", "partial_rotary_factor": 0.25}}})"}};
}

}  // namespace quantscope::gguf
