// The vision transformer and its descendants.

#include "engine/architecture/families/rows.h"

namespace quantscope {

std::vector<Family> vitFamilies() {
  return {
      {.modelTypes = "vit audio-spectrogram-transformer beit deit pixio vit_mae vit_msn vivit",
       .renames = "encoder.layer>layers attention.attention.query>attention.q_proj "
                  "attention.attention.key>attention.k_proj "
                  "attention.attention.value>attention.v_proj "
                  "attention.output.dense>attention.o_proj intermediate.dense>mlp.fc1 "
                  "output.dense>mlp.fc2"},
      {.modelTypes = "ijepa",
       .renames = "encoder.layer>layers attention.attention.query>attention.q_proj "
                  "attention.attention.key>attention.k_proj "
                  "attention.attention.value>attention.v_proj "
                  "attention.output.dense>attention.o_proj intermediate.dense>mlp.fc1 "
                  "output.dense>mlp.fc2",
       .loadsPlainWeights = true},
      {.modelTypes = "dinov2 dinov2_with_registers",
       .renames = "attention.attention.query>attention.q_proj "
                  "attention.attention.key>attention.k_proj "
                  "attention.attention.value>attention.v_proj "
                  "attention.output.dense>attention.o_proj weights_in>gate_proj,up_proj "
                  "weights_out>down_proj",
       .convertsWeights = true},
      {.modelTypes = "dinov3_vit hiera pvt pvt_v2 cvt swiftformer swin2sr timesformer vitdet",
       .loadsPlainWeights = true},
      {.modelTypes = "radio", .obstacle = "transformers rearranges its layers while it loads them"},
      {.modelTypes = "swin",
       .renames = "self.query>q_proj self.key>k_proj self.value>v_proj "
                  "attention.output.dense>attention.o_proj intermediate.dense>mlp.fc1 "
                  "output.dense>mlp.fc2"},
      {.modelTypes = "segformer",
       .renames = "encoder.block.#.#>stages.#.blocks.# self.query>q_proj self.key>k_proj "
                  "self.value>v_proj attention.output.dense>attention.o_proj dense1>fc1 "
                  "dense2>fc2"},
  };
}

}  // namespace quantscope
