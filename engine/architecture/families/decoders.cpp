// Llama and the other decoders.

#include "engine/architecture/families/rows.h"

namespace quantscope {

std::vector<Family> decodersFamilies() {
  return {
      {.modelTypes =
           "afmoe apertus apertus1p5_text arcee aria_text axk1 bamba beam bitnet bloom "
           "codegen cohere cohere2 cohere2_moe cosmos3_edge_text cpmant ctrl cwm dbrx "
           "deepseek_v2 deepseek_v3 diffllama doge dots1 ernie4_5 ernie4_5_moe exaone4 "
           "exaone_moe falcon_h1 flex_olmo flint gemma gemma2 gemma3_text gemma3n_text "
           "gemma4_text gemma4_unified_text glm glm4 glm4_moe glm4_moe_lite glm4v_text "
           "glm_image_text glm_ocr_text gpt_neo gpt_oss gptj granite granite_docling_text "
           "granite_swa granitemoe granitemoe_swa granitemoehybrid granitemoeshared helium "
           "higgs_audio_v2 hunyuan_v1_dense hunyuan_v1_moe hyperclovax inkling_text "
           "internlm3 iquestcoder jais2 jetmoe kolibri1 lfm2 lfm2_moe llama longcat_flash "
           "mellum mimo_v2_flash minicpm3 minimax minimax_m2 minimax_m3_vl_text ministral "
           "ministral3 mistral mixtral moshi mpt muse_glimmer_text muse_spark_text "
           "nemotron nemotron_h olmo olmo2 olmo3 olmoe opt persimmon phi phi3 qwen2 "
           "qwen2_moe qwen3 qwen3_5_moe_text qwen3_5_text qwen3_moe qwen3_next "
           "qwen3_vl_moe_text qwen3_vl_text qwen4_moe_text qwen4_text sarvam_mla seed_oss "
           "smollm3 solar_open stablelm starcoder2 vaultgemma xglm youtu zaya"},
      {.modelTypes = "exaone",
       .renames = "transformer.h>model.layers attn.attention>self_attn out_proj>o_proj "
                  "c_fc_0>gate_proj c_fc_1>up_proj c_proj>down_proj"},
      {.modelTypes = "hrm_text",
       .renames =
           "attn.gqkv_proj>self_attn.gate_proj,self_attn.q_proj,self_attn.k_proj,self_attn.v_proj "
           "attn>self_attn gate_up_proj>gate_proj,up_proj",
       .convertsWeights = true},
      {.modelTypes = "nanochat", .loadsPlainWeights = true},
      {.modelTypes = "xlnet", .head = "lm_loss"},
      {.modelTypes = "phi4_multimodal", .loadsPlainWeights = true},
  };
}

}  // namespace quantscope
