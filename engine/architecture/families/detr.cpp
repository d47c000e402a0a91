// DETR and the detectors that descend from it.

#include "engine/architecture/families/rows.h"

namespace quantscope {

std::vector<Family> detrFamilies() {
  return {
      {.modelTypes = "detr", .renames = "fc1>mlp.fc1 fc2>mlp.fc2 out_proj>o_proj"},
      {.modelTypes = "maskformer",
       .renames = "fc1>mlp.fc1 fc2>mlp.fc2 out_proj>o_proj",
       .irregularLayers = "mask_embedder.#.#"},
      {.modelTypes = "mask2former",
       .notLinear = "queries_features",
       .irregularLayers = "mask_embedder.#.#",
       .loadsPlainWeights = true},
      {.modelTypes = "table-transformer"},
      {.modelTypes = "conditional_detr",
       .renames = "fc1>mlp.fc1 fc2>mlp.fc2 out_proj>o_proj "
                  "sa_qcontent_proj>self_attn.q_content_proj sa_qpos_proj>self_attn.q_pos_proj "
                  "sa_kcontent_proj>self_attn.k_content_proj sa_kpos_proj>self_attn.k_pos_proj "
                  "sa_v_proj>self_attn.v_proj ca_qcontent_proj>encoder_attn.q_content_proj "
                  "ca_qpos_proj>encoder_attn.q_pos_proj "
                  "ca_qpos_sine_proj>encoder_attn.q_pos_sine_proj "
                  "ca_kcontent_proj>encoder_attn.k_content_proj "
                  "ca_kpos_proj>encoder_attn.k_pos_proj ca_v_proj>encoder_attn.v_proj"},
      {.modelTypes = "rt_detr",
       .renames = "encoder.encoder>encoder.aifi fc1>mlp.fc1 fc2>mlp.fc2 out_proj>o_proj",
       .convertsWeights = true},
      {.modelTypes = "dab-detr deformable_detr grounding-dino mm-grounding-dino rt_detr_v2",
       .obstacle = "transformers ties its linear layers to each other"},
      {.modelTypes = "rf_detr",
       .obstacle = "transformers rearranges its layers while it loads them"},
  };
}

}  // namespace quantscope
