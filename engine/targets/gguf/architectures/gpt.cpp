// GPT-2 and gpt-oss.

#include "engine/targets/gguf/architectures/rows.h"

namespace quantscope::gguf {
namespace {

void describeGpt2(Blueprint& model) {
  const Settings& config = model.config;
  model.requireText("activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu_fast"});
  model.requireFlag("scale_attn_weights", true);
  model.requireFlag("scale_attn_by_inverse_layer_idx", false);

  model.readLayers("n_layer");
  const std::int64_t context = model.declare("context_length", config.size("n_positions", 1024));
  const std::int64_t width = model.width = model.declare("embedding_length", config.size("n_embd"));
  const std::int64_t inner =
      model.declare("feed_forward_length", config.size("n_inner", 4 * width));
  if (width % model.declare("attention.head_count", config.size("n_head")) != 0) {
    config.damaged("has an n_head that does not divide n_embd");
  }
  model.declareFloat("attention.layer_norm_epsilon", config.positive("layer_norm_epsilon", 1e-5));

  model.addEnds(true);
  model.add("position_embd", {{context, width}});
  for (const std::string& block : model.blocks) {
    model.add(block + "attn_norm", {{width}}, true);
    model.add(block + "attn_qkv", {.shape = {3 * width, width}, .transposed = true}, true);
    model.add(block + "attn_output", {.shape = {width, width}, .transposed = true}, true);
    model.add(block + "ffn_norm", {{width}}, true);
    model.add(block + "ffn_up", {.shape = {inner, width}, .transposed = true}, true);
    model.add(block + "ffn_down", {.shape = {width, inner}, .transposed = true}, true);
  }
}

/// The rows of the gate and of the up matrix alternate. `half` is the shape of either.
void addAlternating(Blueprint& model, const std::string& block, const char* ending,
                    const std::vector<std::int64_t>& half) {
  const bool isMatrix = half.size() == 3;
  const std::int64_t row = isMatrix ? half.back() : 1;
  Slot& slot = model.result.slots[block + "ffn_gate_up_exps" + ending] = {half, isMatrix};
  slot.shape[1] *= 2;
  slot.cuts.push_back({block + "ffn_gate_exps" + ending, half, 2 * row, {{0, row}}});
  slot.cuts.push_back({block + "ffn_up_exps" + ending, half, 2 * row, {{row, 2 * row}}});
}

void describeGptOss(Blueprint& model) {
  const Settings& config = model.config;
  model.requireFlag("attention_bias", true);
  model.require(
      config.positive("swiglu_limit", 7) == 7 && config.positive("swiglu_alpha", 1.702) == 1.702,
      "it has a swiglu_limit or swiglu_alpha of its own");
  model.readDecoder();
  model.readWindow(2);
  declareRope(model, ropeOf(config, 150000), {.toleratesRounding = true});
  const std::int64_t experts = model.readExperts("num_local_experts");
  const std::int64_t inner =
      model.declare("expert_feed_forward_length", config.size("intermediate_size"));
  model.result.head = Architecture::Head::Required;
  model.result.names = {{"post_attention_layernorm", "post_attention_norm"},
                        {"sinks", "attn_sinks.weight"},
                        {"gate_up_proj_bias", "ffn_gate_up_exps.bias"},
                        {"down_proj_bias", "ffn_down_exps.bias"}};
  for (const std::string& block : model.blocks) {
    model.addNorms(block, {"attn_norm", "post_attention_norm"});
    model.addAttention(block, {.qkvBiases = true, .outputBias = true});
    model.add(block + "attn_sinks", {{model.heads}});
    model.add(block + "ffn_gate_inp", {{experts, model.width}}, true);
    addAlternating(model, block, ".weight", {experts, inner, model.width});
    addAlternating(model, block, ".bias", {experts, inner});
    model.add(block + "ffn_down_exps",
              {.shape = {experts, model.width, inner}, .transposed = true});
    model.result.slots[block + "ffn_down_exps.bias"] = {{experts, model.width}};
  }
}

}  // namespace

std::vector<ArchitectureRow> gptRows() {
  return {{"gpt2", "gpt2", describeGpt2, R"({"tie_word_embeddings": true})", true},
          {"gpt_oss", "gpt-oss", describeGptOss,
           R"({"rms_norm_eps": 1e-5, "sliding_window": 128, "rope_parameters": {"rope_type": "yarn",
               "factor": 32, "truncate": false, "original_max_position_embeddings": 4096}})"}};
}

}  // namespace quantscope::gguf
