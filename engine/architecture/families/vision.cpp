// Convolutional networks, detectors and the other models of images.

#include "engine/architecture/families/rows.h"

namespace quantscope {

std::vector<Family> visionFamilies() {
  return {
      {.modelTypes = "aimv2_vision_model convnext convnextv2 data2vec-vision dinov3_convnext "
                     "donut-swin dpt focalnet glpn levit mobilenet_v1 mobilenet_v2 mobilevit "
                     "poolformer pp_lcnet swinv2 videomae yolos"},
      {.modelTypes = "bit regnet resnet", .loadsPlainWeights = true},
      {.modelTypes = "rt_detr rt_detr_v2",
       .renames = "encoder.encoder>encoder.aifi fc1>mlp.fc1 fc2>mlp.fc2 out_proj>o_proj",
       .loadsPlainWeights = true},
      {.modelTypes = "rf_detr",
       .renames = "attention.attention.query>attention.q_proj "
                  "attention.attention.key>attention.k_proj "
                  "attention.attention.value>attention.v_proj "
                  "attention.output.dense>attention.o_proj backbone.#.encoder.encoder>backbone "
                  "linear1>mlp.fc1 linear2>mlp.fc2 out_proj>o_proj",
       .loadsPlainWeights = true},
  };
}

}  // namespace quantscope
