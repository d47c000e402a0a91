// DeepSeek-V3, with multi-head latent attention.

#include <fmt/core.h>

#include <algorithm>

#include "engine/targets/gguf/architectures/rows.h"

namespace quantscope::gguf {
namespace {

/// llama.cpp scales the whole of attention by mscale_all_dim, and never the rope alone.
void declareDeepSeekRope(Blueprint& model) {
  const Rope rope = ropeOf(model.config);
  if (rope.type == "yarn") {
    const Settings& yarn = rope.scaling;
    const double strength = yarn.positive("mscale_all_dim", 0);
    model.require(
        strength > 0 && yarn.positive("mscale", 0) == strength && !yarn.has("attention_factor"),
        "its YaRN has an attention_factor, or an mscale that is not its mscale_all_dim");
    model.declareFloat("rope.scaling.yarn_log_multiplier", 0.1 * strength);
  }
  declareRope(model, rope, {.types = "yarn"});
  model.metadata.eraseStartingWith("deepseek2.rope.scaling.attn_factor");
}

void addLatentAttention(Blueprint& model) {
  const Settings& config = model.config;
  const std::int64_t heads = model.heads;
  const std::int64_t rotated = model.headSize = config.size("qk_rope_head_dim");
  const std::int64_t plain = config.size("qk_nope_head_dim");
  const std::int64_t values = config.size("v_head_dim");
  const std::int64_t latent = model.declare("attention.kv_lora_rank", config.size("kv_lora_rank"));
  const std::int64_t queries =
      model.declare("attention.q_lora_rank", config.size("q_lora_rank", 0));
  if (std::max({rotated, plain, values, latent}) > kLargestHead) {
    config.damaged("has heads that are too large");
  }
  const bool passesForLite = model.layers == 26 || model.layers == 27 ||
                             (model.layers == 48 && model.result.vocabulary == 128256);
  model.require(queries == 0 || !passesForLite,
                fmt::format("llama.cpp ignores the q_lora_rank at {} layers", model.layers));
  declareDeepSeekRope(model);

  // The cache holds the latent vector alone, as if it were the one key head.
  model.declare("attention.head_count_kv", 1);
  model.declare("attention.key_length", latent + rotated);
  model.declare("attention.value_length", latent);
  model.declare("attention.key_length_mla", plain + rotated);
  model.declare("attention.value_length_mla", values);
  for (const std::string& block : model.blocks) {
    if (queries > 0) {
      model.add(block + "attn_q_a", {{queries, model.width}});
      model.add(block + "attn_q_a_norm", {{queries}});
      model.add(block + "attn_q_b", {{heads * (plain + rotated), queries}});
    } else {
      model.add(block + "attn_q", {{heads * (plain + rotated), model.width}});
    }
    model.add(block + "attn_kv_a_mqa", {{latent + rotated, model.width}});
    model.add(block + "attn_kv_a_norm", {{latent}});
    model.add(block + "attn_output", {{model.width, heads * values}});
    model.add(block + "attn_k_b", {.shape = {heads, latent, plain}, .transposed = true});
    model.add(block + "attn_v_b", {{heads, values, latent}});
  }
}

void addDeepSeekExperts(Blueprint& model) {
  constexpr std::int64_t kSigmoid = 2;
  const Settings& config = model.config;
  model.requireText("scoring_func", {"sigmoid"});
  model.requireText("topk_method", {"noaux_tc"});
  const std::int64_t experts = model.readExperts("n_routed_experts");
  const std::int64_t inner =
      model.declare("expert_feed_forward_length", config.size("moe_intermediate_size"));
  const std::int64_t shared = model.declare("expert_shared_count", config.size("n_shared_experts"));
  const std::int64_t dense =
      model.declare("leading_dense_block_count", config.count("first_k_dense_replace", 3));
  model.declare("expert_group_count", config.size("n_group", 8));
  model.declare("expert_group_used_count", config.size("topk_group", 4));
  model.declare("expert_gating_func", kSigmoid);
  model.declareFloat("expert_weights_scale", config.positive("routed_scaling_factor", 2.5));
  model.declareFlag("expert_weights_norm", config.flag("norm_topk_prob", true));
  for (std::int64_t layer = 0; layer < model.layers; ++layer) {
    const std::string& block = model.blocks[layer];
    if (layer < dense) {
      model.addFeedForward(block, config.size("intermediate_size"));
      continue;
    }
    model.addExperts(block, experts, inner);
    model.addSharedExpert(block, shared * inner);
    model.result.slots[block + "exp_probs_b.bias"] = {{experts}};
  }
}

void describeDeepSeek3(Blueprint& model) {
  model.requireSilu();
  model.requireFlag("rope_interleave", true);
  model.readDecoder();
  model.result.names = {{"q_a_proj", "attn_q_a"},
                        {"q_a_layernorm", "attn_q_a_norm"},
                        {"q_b_proj", "attn_q_b"},
                        {"kv_a_proj_with_mqa", "attn_kv_a_mqa"},
                        {"kv_a_layernorm", "attn_kv_a_norm"},
                        {"kv_b_proj", "attn_kv_b"},
                        {"e_score_correction_bias", "exp_probs_b.bias"}};
  // The layer after the last drafts a second token.
  if (model.config.count("num_nextn_predict_layers", 1) > 0) {
    model.leaveOut(fmt::format("layers.{}", model.layers));
  }
  for (const std::string& block : model.blocks) model.addNorms(block, {"attn_norm", "ffn_norm"});
  addLatentAttention(model);
  addDeepSeekExperts(model);
}

}  // namespace

std::vector<ArchitectureRow> deepseekRows() {
  return {
      {"deepseek_v3", "deepseek2", describeDeepSeek3, R"({"q_lora_rank": 1536, "head_dim": 64})"}};
}

}  // namespace quantscope::gguf
