// GPT-2 and its descendants.

#include "engine/architecture/families/rows.h"

namespace quantscope {

std::vector<Family> gpt2Families() {
  return {
      {.modelTypes = "gpt2 gpt-sw3 openai-gpt imagegpt decision_transformer", .conv1d = true},
      {.modelTypes = "gpt_bigcode", .loadsPlainWeights = true},
      {.modelTypes = "gpt_neox gpt_neox_japanese", .head = "embed_out"},
      {.modelTypes = "biogpt trocr", .head = "output_projection"},
      {.modelTypes = "falcon",
       .irregularLayers = "query_key_value dense dense_h_to_4h dense_4h_to_h",
       .loadsPlainWeights = true},
  };
}

}  // namespace quantscope
