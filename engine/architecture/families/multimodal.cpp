// Language models that also see or hear.

#include "engine/architecture/families/rows.h"

namespace quantscope {

std::vector<Family> multimodalFamilies() {
  return {
      {.modelTypes =
           "aria aya_vision cohere2_vision deepseek_vl deepseek_vl_hybrid evolla exaone4_5 "
           "florence2 fuyu gemma3 gemma4 gemma4_unified glm46v glm4v glm4v_moe glm_image "
           "glm_ocr glmga got_ocr2 granite_docling idefics2 idefics3 instructblip internvl "
           "janus kosmos-2.5 lfm2_vl lighton_ocr llava llava_next llava_next_video "
           "llava_onevision minicpm_ocr minicpmv4_6 minicpmv4_7 mistral3 mistral4 mllama "
           "muse_glimmer ovis2 paligemma pp_chart2table qwen2_5_vl qwen2_vl qwen3_5 "
           "qwen3_5_moe qwen3_vl qwen3_vl_moe qwen4 qwen4_moe smolvlm video_llama_3 "
           "video_llava vipllava vision-encoder-decoder visual_bert"},
      {.modelTypes = "emu3", .loadsPlainWeights = true},
      {.modelTypes = "blip-2",
       .floatLayers = "query key value output.dense intermediate_query.dense output_query.dense"},
      {.modelTypes = "glm5_next",
       .renames = "f_a_proj>forget_gate.f_a_proj f_b_proj>forget_gate.f_b_proj",
       .floatLayers = "indexer.weights_proj",
       .convertsWeights = true},
      {.modelTypes = "chameleon", .notLinear = "q_norm k_norm"},
      {.modelTypes = "git", .head = "^output"},
      {.modelTypes = "paddleocr_vl",
       .renames = "^model.layers>language_model.layers mlp_AR>projector"},
      {.modelTypes = "qwen2_5_omni_thinker qwen3_omni_moe_thinker",
       .renames = "^model.layers>language_model.layers",
       .notLinear = "audio_bos_eos_token"},
      {.modelTypes = "cosmos3_edge",
       .renames = "to_q>q_proj to_k>k_proj to_v>v_proj to_out>o_proj "
                  "^layers>language_model.layers up_proj>fc1 down_proj>fc2"},
      {.modelTypes = "cosmos3_omni",
       .renames = "to_q>q_proj to_k>k_proj to_v>v_proj to_out>o_proj "
                  "^layers>language_model.layers"},
      {.modelTypes = "hyperclovax_vision_v2", .renames = "vision_projector>projector"},
      {.modelTypes = "lfm3_vl", .renames = "patchifier>patch_embed"},
      {.modelTypes = "llava_onevision1_5",
       .renames = "merger.mlp.0>merger.linear_fc1 merger.mlp.2>merger.linear_fc2"},
      {.modelTypes = "modernvbert", .loadsPlainWeights = true},
      {.modelTypes = "ultravbert",
       .head = "head.decoder",
       .renames = "head.linear1>projection_head.linear1 head.linear2>projection_head.linear2",
       .loadsPlainWeights = true},
      {.modelTypes = "kimi_k25",
       .renames = "language_model.model.blocks>language_model.layers "
                  "encoder.blocks>vision_tower.layers fc1>fc2 fc0>fc1 proj.0>in_proj "
                  "proj.2>out_proj wo>attn.proj wqkv>attn.q_proj,attn.k_proj,attn.v_proj"},
      {.modelTypes = "minimax_m3_vl",
       .renames = "block_sparse_moe>mlp index_q_proj>indexer.q_proj index_k_proj>indexer.k_proj "
                  "vision_model.encoder.layers>layers patch_merge_mlp.linear_1>merge_linear_1 "
                  "patch_merge_mlp.linear_2>merge_linear_2 "
                  "shared_experts.gate_proj>shared_experts.gate_up_proj,shared_experts.gate_proj "
                  "shared_experts.up_proj>shared_experts.gate_up_proj,shared_experts.up_proj",
       .convertsWeights = true},
      {.modelTypes = "ovis2_5",
       .head = "vte",
       .renames = "vte>visual_embeddings_table llm.model>language_model "
                  "vit.vision_model.encoder>vision_tower head.0>linear",
       .convertsWeights = true},
      {.modelTypes = "qianfan_ocr",
       .renames = "language_model.model.encoder>language_model vision_model.encoder>vision_tower "
                  "mlp1.1>linear_1 mlp1.3>linear_2 attn.proj>attention.projection_layer "
                  "attn.qkv>attention.q_proj,attention.k_proj,attention.v_proj",
       .convertsWeights = true},
      {.modelTypes = "mistral_large4 mistral_large4_text molmo2_text molmo3_text unlimited_ocr",
       .obstacle = "transformers rearranges its layers while it loads them"},
  };
}

}  // namespace quantscope
