// Mixtures of experts whose code departs from Mixtral's.

#include "engine/architecture/families/rows.h"

namespace quantscope {

std::vector<Family> expertsFamilies() {
  return {
      {.modelTypes = "llama4 llama4_text",
       .obstacle = "transformers expects its experts one by one in a quantized folder, and the "
                   "checkpoint stacks them"},
      {.modelTypes = "hy_v3", .renames = "shared_mlp>shared_experts"},
      {.modelTypes = "laguna", .renames = "shared_expert>shared_experts"},
      {.modelTypes = "minicpm5_moe", .renames = "q_proj>q_gate_proj"},
      {.modelTypes = "phimoe", .renames = "block_sparse_moe.gate>mlp.router"},
      {.modelTypes = "param2moe sarvam_moe",
       .renames = "attention.query_key_value>self_attn.q_proj,self_attn.k_proj,self_attn.v_proj "
                  "attention.dense>self_attn.o_proj",
       .loadsPlainWeights = true},
      {.modelTypes = "ergo",
       .head = "^output",
       .renames = "attention.wo>self_attn.o_proj attention.wqkv>self_attn.qkv_proj "
                  "feed_forward.down>mlp.down_proj feed_forward.up>mlp.up_proj",
       .irregularLayers = "attention.wo"},
      {.modelTypes = "inkling2 inkling2_loop inkling2_text inkling2_loop_text",
       .head = "unembed",
       .renames = "attn.attn_sink_proj>self_attn.sink_proj "
                  "attn.gate_attn>self_attn.o_proj.gate_proj attn.wk_dv>self_attn.k_proj.linear "
                  "attn.wo_ud>self_attn.o_proj.linear attn.wq_du>self_attn.q_proj.linear "
                  "attn.wr_du>self_attn.relative_position_bias.linear "
                  "attn.wv_dv>self_attn.v_proj.linear llm>language_model c_fc>fc1 c_proj>fc2 "
                  "visual.backbone>vision_tower visual.proj_in>merger.linear_1 "
                  "visual.proj_out>merger.linear_2"},
      {.modelTypes = "inkling_mm_model",
       .head = "unembed",
       .renames = "attn>self_attn wq_du>q_proj wk_dv>k_proj wv_dv>v_proj wo_ud>o_proj "
                  "wr_du>r_proj llm>language_model",
       .notLinear = "audio.encoder"},
  };
}

}  // namespace quantscope
