// DeepSeek's models with sparse attention, and those that share it.

#include "engine/architecture/families/rows.h"

namespace quantscope {

std::vector<Family> deepseekFamilies() {
  return {
      {.modelTypes = "deepseek_v32 glm_moe_dsa", .floatLayers = "indexer.weights_proj"},
      {.modelTypes = "axk2",
       .renames = "W_down>mlp.fc1 W_up>mlp.fc2 self_attn.q_b_proj>self_attn.q_gate_proj",
       .floatLayers = "indexer.weights_proj"},
      {.modelTypes = "hy_v4",
       .renames = "linear_gate>gate_proj",
       .floatLayers = "indexer.weights_proj"},
      {.modelTypes = "deepseek_v4",
       .head = "^head",
       .renames = "attn>self_attn indexer.compressor>indexer indexer>compressor.indexer "
                  "weights_proj>scorer.weights_proj wgate>gate_proj wkv>kv_proj wo_a>o_a_proj "
                  "wo_b>o_b_proj wq_a>q_a_proj wq_b>q_b_proj ffn>mlp w1>gate_proj w2>down_proj "
                  "w3>up_proj",
       .floatLayers = "compressor.wgate compressor.wkv indexer.weights_proj",
       .irregularLayers = "wo_a"},
  };
}

}  // namespace quantscope
