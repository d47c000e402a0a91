// CLIP, SigLIP and their towers.

#include "engine/architecture/families/rows.h"

namespace quantscope {

std::vector<Family> clipFamilies() {
  return {
      {.modelTypes = "clip clip_text_model clip_vision_model chinese_clip_vision_model groupvit "
                     "owlv2 owlvit sam3_lite_text_text_model clipseg chinese_clip metaclip_2 mlcd "
                     "mlcd_vision_model siglip siglip_vision_model siglip2_vision_model",
       .loadsPlainWeights = true},
      {.modelTypes = "altclip",
       .renames = "encoder.layer>encoder.layers",
       .loadsPlainWeights = true},
      {.modelTypes = "tipsv2 tipsv2_text_model tipsv2_vision_model",
       .obstacle = "transformers rearranges its layers while it loads them"},
  };
}

}  // namespace quantscope
