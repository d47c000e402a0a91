#include "engine/architecture/model_spec.h"

#include "engine/architecture/module_path.h"
#include "tests/engine/export/export_fixture.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class ModelSpecTest : public ExportFixture {
 protected:
  const ModelSpec& describe(const std::vector<MemoryTensor>& tensors, const std::string& config) {
    model_ = makeFolder(tensors, config, "model" + std::to_string(++count_));
    return specOf(model_->catalogue());
  }

  static std::vector<MemoryTensor> matrices(const std::vector<std::string>& modules) {
    std::vector<MemoryTensor> tensors;
    tensors.reserve(modules.size());
    for (const std::string& module : modules)
      tensors.push_back(randomTensor(module + ".weight", {32, 32}));
    return tensors;
  }

 private:
  ModelPointer model_;
  int count_ = 0;
};

TEST(ModulePath, PatternsMatchWholeParts) {
  EXPECT_TRUE(endsInAny("a.layers.3.mlp.fc1", "fc2 #.mlp.fc1"));
  EXPECT_FALSE(endsInAny("a.layers.3.mlp.my_fc1", "fc1"));
  EXPECT_FALSE(endsInAny("model.decoder", "^decoder"));
  EXPECT_TRUE(holdsAny("model.vision_tower.layers.0", "vision_tower"));
  EXPECT_THAT(renamed("a.block.2.7.qkv", "block.#.#>stages.#.blocks.# qkv>q,k"),
              ElementsAre("a.stages.2.blocks.7.q", "a.stages.2.blocks.7.k"));
}

TEST_F(ModelSpecTest, AnUnknownFamilyIsMarkedAsGuessed) {
  EXPECT_FALSE(describe(llamaTensors(), R"({"model_type": "llama"})").isGuessed());
  const ModelSpec& spec = describe(llamaTensors(), R"({"model_type": "my_own"})");
  EXPECT_TRUE(spec.isGuessed());
  EXPECT_EQ(spec.head(), "lm_head.weight");
  EXPECT_EQ(spec.of("model.layers.0.mlp.up_proj.weight").kind, ModuleKind::Linear);
  EXPECT_EQ(spec.of("model.embed_tokens.weight").kind, ModuleKind::Table);
}

TEST_F(ModelSpecTest, TheHeadHasItsFamilysName) {
  EXPECT_EQ(describe(matrices({"gpt_neox.embed_in", "embed_out"}), R"({"model_type": "gpt_neox"})")
                .head(),
            "embed_out.weight");
  EXPECT_EQ(
      describe(matrices({"model.decoder.embed_tokens", "proj_out"}), R"({"model_type": "whisper"})")
          .head(),
      "proj_out.weight");
}

TEST_F(ModelSpecTest, ARouterIsKnownByItsNameOrByARowForEachExpert) {
  const std::string at = "model.layers.0.mlp.";
  std::vector tensors =
      matrices({at + "router.layer", at + "gate.wg", at + "router.proj", at + "mixer"});
  tensors.push_back(randomTensor(at + "experts.up", {4, 32, 32}));
  tensors.push_back(randomTensor(at + "dispatch.weight", {4, 32}));
  const ModelSpec& spec = describe(tensors, "{}");
  for (const char* router : {"router.layer", "gate.wg", "router.proj", "dispatch"}) {
    EXPECT_EQ(spec.of(at + router + ".weight").place.role, LayerRole::Router) << router;
  }
  EXPECT_EQ(spec.of(at + "mixer.weight").whyFloat, "");
}

TEST_F(ModelSpecTest, StackedExpertsShowWhichAxisMeetsTheInputs) {
  const auto inputsFirst = [&](std::vector<std::int64_t> up, std::vector<std::int64_t> down) {
    return describe({randomTensor("layers.0.experts.gate_up_proj", std::move(up)),
                     randomTensor("layers.0.experts.down_proj", std::move(down))},
                    "{}")
        .of("layers.0.experts.down_proj")
        .inputsFirst;
  };
  EXPECT_TRUE(inputsFirst({2, 32, 64}, {2, 32, 32}));
  EXPECT_FALSE(inputsFirst({2, 64, 32}, {2, 32, 32}));
}

TEST_F(ModelSpecTest, ATowerFollowsItsOwnFamily) {
  const std::string tower = "vision_tower.vision_model.encoder.layers.0.mlp.fc1";
  const std::string decoder = "language_model.model.layers.0.mlp.up_proj";
  const ModelSpec& spec = describe(
      matrices({tower, decoder}),
      R"({"model_type": "gemma3", "vision_config": {"model_type": "siglip_vision_model"}})");
  EXPECT_THAT(std::string(spec.of(tower + ".weight").whyFloat), HasSubstr("tower"));
  EXPECT_EQ(spec.of(decoder + ".weight").whyFloat, "");
  EXPECT_FALSE(spec.loadsPlainWeights());
}

TEST_F(ModelSpecTest, GemmasNormAfterAttentionIsNotThatOfTheFeedForward) {
  const std::string after = "model.layers.0.post_attention_layernorm.weight";
  const std::string before = "model.layers.0.pre_feedforward_layernorm.weight";
  EXPECT_EQ(describe({randomTensor(after, {32})}, "{}").ggufNameOf(after), "blk.0.ffn_norm.weight");
  const ModelSpec& gemma = describe({randomTensor(after, {32}), randomTensor(before, {32})}, "{}");
  EXPECT_EQ(gemma.ggufNameOf(after), "blk.0.post_attention_norm.weight");
  EXPECT_EQ(gemma.ggufNameOf(before), "blk.0.ffn_norm.weight");
}

TEST_F(ModelSpecTest, ADamagedConfigFailsOnlyTheWorkThatNeedsIt) {
  const auto model = makeFolder(llamaTensors(), R"({"model_type": )");
  EXPECT_EQ(specOf(model->catalogue()).head(), "lm_head.weight");
  EXPECT_THAT(errorOf(model, recipeFrom("nf4"), {"out", "bitsandbytes"}),
              HasSubstr("config.json: the file is truncated"));
}

}  // namespace
}  // namespace quantscope::test
