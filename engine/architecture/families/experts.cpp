// Mixtures of experts whose code departs from Mixtral's.

#include "engine/architecture/families/rows.h"

namespace quantscope {

std::vector<Family> expertsFamilies() {
  return {
      {.modelTypes = "llama4 llama4_text"},
      {.modelTypes = "hy_v3", .renames = "shared_mlp>shared_experts"},
      {.modelTypes = "laguna", .renames = "shared_expert>shared_experts"},
      {.modelTypes = "minicpm5_moe", .renames = "q_proj>q_gate_proj"},
      {.modelTypes = "phimoe", .renames = "block_sparse_moe.gate>mlp.router"},
      {.modelTypes = "param2moe sarvam_moe",
       .renames = "attention.query_key_value>self_attn.q_proj,self_attn.k_proj,self_attn.v_proj "
                  "attention.dense>self_attn.o_proj"},
      {.modelTypes = "ergo inkling2 inkling2_loop inkling2_text inkling2_loop_text",
       .obstacle = "transformers rearranges its layers while it loads them"},
      {.modelTypes = "inkling_mm_model",
       .head = "unembed",
       .renames = "attn>self_attn wq_du>q_proj wk_dv>k_proj wv_dv>v_proj wo_ud>o_proj "
                  "wr_du>r_proj w13_dn>gate_proj,up_proj w2_md>down_proj llm>language_model",
       .notLinear = "audio.encoder",
       .convertsWeights = true},
  };
}

}  // namespace quantscope
