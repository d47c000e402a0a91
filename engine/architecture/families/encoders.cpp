// Encoders of text and sound that descend from neither BERT nor wav2vec 2.0.

#include "engine/architecture/families/rows.h"

namespace quantscope {

std::vector<Family> encodersFamilies() {
  return {
      {.modelTypes =
           "canine eurobert hubert lasr_ctc lilt markuplm parakeet_ctc perceiver sew sew-d"},
      {.modelTypes = "flaubert xlm", .head = "pred_layer.proj"},
      {.modelTypes = "funnel", .loadsPlainWeights = true},
      {.modelTypes = "neomme", .head = "unembedding_projection", .loadsPlainWeights = true},
  };
}

}  // namespace quantscope
