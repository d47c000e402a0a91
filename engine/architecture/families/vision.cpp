// Convolutional networks and the other models of images.

#include "engine/architecture/families/rows.h"

namespace quantscope {

std::vector<Family> visionFamilies() {
  return {
      {.modelTypes = "aimv2 aimv2_vision_model convnext convnextv2 data2vec-vision dinov3_convnext "
                     "donut-swin dpt focalnet glpn internvl_vision levit maskformer-swin "
                     "mobilenet_v1 mobilenet_v2 mobilevit mobilevitv2 pixtral poolformer pp_lcnet "
                     "pp_ocrv5_server_rec pp_ocrv6_small_rec pp_ocrv6_tiny_rec qianfan_ocr_vision "
                     "sam3_vision_model sam3_vit_model sam_hq_vision_model sam_vision_model swinv2 "
                     "upernet videomae vision-text-dual-encoder yolos"},
      {.modelTypes = "bit efficientnet regnet resnet", .loadsPlainWeights = true},
  };
}

}  // namespace quantscope
