// State-space and recurrent language models, and their hybrids with attention.

#include "engine/architecture/families/rows.h"

namespace quantscope {

std::vector<Family> recurrentFamilies() {
  return {
      {.modelTypes = "mamba falcon_mamba", .irregularLayers = "dt_proj", .loadsPlainWeights = true},
      {.modelTypes = "mamba2 recurrent_gemma xlstm", .loadsPlainWeights = true},
      {.modelTypes = "jamba", .irregularLayers = "dt_proj"},
      {.modelTypes = "rwkv",
       .head = "^head",
       .irregularLayers = "attention.output feed_forward.value",
       .loadsPlainWeights = true},
      {.modelTypes = "kimi_linear",
       .renames = "block_sparse_moe>mlp f_a_proj>forget_gate.f_a_proj "
                  "f_b_proj>forget_gate.f_b_proj",
       .convertsWeights = true},
      {.modelTypes = "lara_mini",
       .renames = "linear_attn.in_proj>linear_attn.in_proj_qkv,linear_attn.in_proj_z,linear_attn."
                  "in_proj_b,linear_attn.in_proj_a"},
      {.modelTypes = "olmo_hybrid", .convertsWeights = true},
      {.modelTypes = "lfm3", .renames = "self_attn.gate_proj>self_attn.g_proj"},
  };
}

}  // namespace quantscope
