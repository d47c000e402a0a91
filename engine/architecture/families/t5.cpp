// T5 and its descendants.

#include "engine/architecture/families/rows.h"

namespace quantscope {

std::vector<Family> t5Families() {
  return {
      {.modelTypes = "t5 mt5 umt5 longt5 pop2piano",
       .irregularLayers = "DenseReluDense.wo",
       .loadsPlainWeights = true},
      {.modelTypes = "switch_transformers", .irregularLayers = "wo", .loadsPlainWeights = true},
      {.modelTypes = "t5gemma", .head = "lm_head.out_proj"},
      {.modelTypes = "t5gemma2",
       .head = "lm_head.out_proj",
       .renames = "encoder.layers>encoder.text_model.layers"},
  };
}

}  // namespace quantscope
