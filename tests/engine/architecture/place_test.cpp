#include "engine/architecture/place.h"

#include <gtest/gtest.h>

namespace quantscope {
namespace {

TEST(Place, IsTheSameUnderTheNamesOfTransformersAndOfGguf) {
  struct Case {
    const char* name;
    const char* ggufName;
    const char* role;
    std::optional<int> depth;
  };
  const Case cases[] = {
      {"model.embed_tokens.weight", "token_embd.weight", "embedding", {}},
      {"lm_head.weight", "output.weight", "head", {}},
      {"model.norm.weight", "output_norm.weight", "other", {}},
      {"model.layers.12.self_attn.q_proj.bias", "blk.12.attn_q.bias", "q", 12},
      {"model.layers.0.self_attn.k_norm.weight", "blk.0.attn_k_norm.weight", "other", 0},
      {"transformer.h.3.attn.c_proj.weight", "blk.3.attn_output.weight", "o", 3},
      {"h.3.mlp.c_proj.weight", "blk.3.ffn_down.weight", "down", 3},
      {"model.layers.1.mlp.gate.weight", "blk.1.ffn_gate_inp.weight", "router", 1},
      {"model.layers.1.mlp.experts.7.up_proj.weight", "blk.1.ffn_up_exps.weight", "up", 1},
      {"model.layers.1.mlp.shared_expert.up_proj.weight", "blk.1.ffn_up_shexp.weight", "up", 1},
  };
  for (const Case& one : cases) {
    for (const char* name : {one.name, one.ggufName}) {
      EXPECT_EQ(ggufNameOf(name), one.ggufName);
      EXPECT_EQ(toString(placeOf(name).role), one.role) << name;
      EXPECT_EQ(placeOf(name).depth, one.depth) << name;
    }
  }
}

TEST(Place, TellsExpertsFromDepthAndLeavesOtherNamesUnknown) {
  EXPECT_EQ(placeOf("model.layers.1.mlp.experts.7.up_proj.weight").expert, 7);
  EXPECT_TRUE(placeOf("blk.1.ffn_up_exps.weight").inExperts);
  EXPECT_EQ(ggufNameOf("h.0.attn.bias"), std::nullopt);
  EXPECT_EQ(ggufNameOf("layer1.0.conv1.weight"), std::nullopt);
}

}  // namespace
}  // namespace quantscope
