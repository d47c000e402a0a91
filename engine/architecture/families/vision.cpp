// Convolutional networks and the other models of images.

#include "engine/architecture/families/rows.h"

namespace quantscope {

std::vector<Family> visionFamilies() {
  return {
      {.modelTypes = "aimv2_vision_model convnext convnextv2 data2vec-vision dinov3_convnext "
                     "donut-swin dpt focalnet glpn levit mobilenet_v1 mobilenet_v2 mobilevit "
                     "mobilevitv2 poolformer pp_lcnet swinv2 videomae yolos"},
      {.modelTypes = "bit efficientnet regnet resnet", .loadsPlainWeights = true},
  };
}

}  // namespace quantscope
