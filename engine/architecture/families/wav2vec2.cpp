// wav2vec 2.0 and its descendants.

#include "engine/architecture/families/rows.h"

namespace quantscope {

std::vector<Family> wav2vec2Families() {
  return {
      {.modelTypes = "data2vec-audio unispeech unispeech-sat wav2vec2 wav2vec2-bert "
                     "wav2vec2-conformer",
       .floatLayers = "feature_projection.projection"},
      {.modelTypes = "wavlm",
       .floatLayers = "feature_projection.projection",
       .irregularLayers = "q_proj k_proj v_proj out_proj"},
  };
}

}  // namespace quantscope
