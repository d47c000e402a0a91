// BERT and the encoders that descend from it.

#include "engine/architecture/families/rows.h"

namespace quantscope {

std::vector<Family> bertFamilies() {
  return {
      {.modelTypes = "bert big_bird deberta deberta-v2 ernie fnet layoutlm megatron-bert mra "
                     "nystromformer rembert roc_bert roformer squeezebert tapas yoso blip",
       .head = "cls.predictions.decoder"},
      {.modelTypes = "mobilebert",
       .head = "cls.predictions.decoder",
       .irregularLayers = "predictions.dense"},
      {.modelTypes = "bert-generation camembert data2vec-text esm esmc longformer mpnet reformer "
                     "roberta roberta-prelayernorm xlm-roberta xlm-roberta-xl xmod",
       .head = "lm_head.decoder"},
      {.modelTypes = "ibert",
       .head = "lm_head.decoder",
       .notLinear = "intermediate.dense output.dense self.query self.key self.value"},
      {.modelTypes = "luke", .head = "lm_head.decoder entity_predictions.decoder"},
      {.modelTypes = "albert", .head = "predictions.decoder"},
      {.modelTypes = "convbert electra", .head = "generator_lm_head"},
      {.modelTypes = "distilbert", .head = "vocab_projector"},
      {.modelTypes = "layoutlmv3", .irregularLayers = "rel_pos_bias rel_pos_x_bias rel_pos_y_bias"},
      {.modelTypes = "modernbert modernbert-decoder",
       .head = "^decoder",
       .loadsPlainWeights = true},
      {.modelTypes = "ultrabert", .head = "^cls head.decoder"},
      {.modelTypes = "gte",
       .head = "lm_head.decoder",
       .renames = "encoder.layer>layers "
                  "attention.qkv_proj>self_attn.q_proj,self_attn.k_proj,self_attn.v_proj "
                  "attention>self_attn up_gate_proj>up_proj,gate_proj"},
      {.modelTypes = "jina_embeddings_v3",
       .head = "lm_head.decoder",
       .renames = "encoder.layers>layers "
                  "mixer.Wqkv>self_attn.q_proj,self_attn.k_proj,self_attn.v_proj "
                  "mixer.out_proj>self_attn.o_proj"},
      {.modelTypes = "nomic_bert",
       .head = "cls.predictions.decoder",
       .renames = "encoder.layers>layers "
                  "attn.Wqkv>self_attn.q_proj,self_attn.k_proj,self_attn.v_proj "
                  "attn.out_proj>self_attn.o_proj fc11>up_proj fc12>gate_proj fc2>down_proj"},
  };
}

}  // namespace quantscope
