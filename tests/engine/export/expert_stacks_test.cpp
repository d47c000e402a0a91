// Experts that a checkpoint stacks. `./run interop stacked_experts` loads such exports in their
// runtimes.

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "engine/export/wording.h"
#include "engine/session/open_model.h"
#include "tests/engine/export/export_fixture.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class StackedExperts : public ExportFixture {
 protected:
  static constexpr std::int64_t kExperts = 2;
  static constexpr std::int64_t kWidth = 128;
  static constexpr std::int64_t kInner = 128;
  static inline const std::string kAt = "model.layers.0.mlp.";
  static inline const std::string kBoth = kAt + "experts.gate_up_proj";

  void makeModel(const char* type, const char* architecture, bool inputsFirst) {
    std::vector<MemoryTensor> tensors{
        randomTensor("model.layers.0.self_attn.o_proj.weight", {kWidth, kWidth}, DataType::BF16),
        randomTensor(
            kBoth, {kExperts, inputsFirst ? kWidth : 2 * kInner, inputsFirst ? 2 * kInner : kWidth},
            DataType::BF16),
        randomTensor(kAt + "experts.down_proj", {kExperts, kWidth, kInner}, DataType::BF16)};
    if (type == std::string("gpt_oss"))
      tensors.push_back(randomTensor(kBoth + "_bias", {kExperts, 2 * kInner}, DataType::BF16));
    model_ = makeFolder(tensors, fmt::format(R"({{"model_type": "{}", "architectures": ["{}"]}})",
                                             type, architecture));
  }

  ExportPlan write(const char* format, const Recipe& recipe) {
    ExportPlan plan = exportAs(model_, recipe, {"out", format, true, false, 20'000});
    written_ = openModel(folder_ / "out");
    return plan;
  }

  /// With its inputs last.
  std::vector<float> stackIn(const ExportPlan& plan) {
    const bool isKept = !assignmentOf(plan, kBoth).scheme;
    return isKept ? floatsOf(*plan.model, kBoth) : decodedOf(plan, plan.model->find(kBoth).value());
  }

  /// `count` rows of `length`, from the row `first` on.
  static std::vector<float> rowsOf(const std::vector<float>& values, std::int64_t first,
                                   std::int64_t step, std::int64_t count,
                                   std::int64_t length = kWidth) {
    std::vector<float> rows;
    for (std::int64_t i = 0; i < count; ++i)
      std::copy_n(&values.at((first + i * step) * length), length, std::back_inserter(rows));
    return rows;
  }

  ModelPointer model_;
  ModelPointer written_;
};

TEST_F(StackedExperts, EachExpertGetsItsOwnRowsOfTheStack) {
  makeModel("llama4_text", "Llama4ForCausalLM", true);
  for (const auto& [format, scheme] : {std::pair("compressed-tensors", "int4:b64"),
                                       {"compressed-tensors", "uint4:b32"},
                                       {"compressed-tensors", "nvfp4"},
                                       {"compressed-tensors", "fp8_e4m3"},
                                       {"compressed-tensors", "fp8_e4m3:tile128"},
                                       {"compressed-tensors", "keep"},
                                       {"bitsandbytes", "nf4:nested"},
                                       {"gptq", "uint3:b32"},
                                       {"awq", "uint4"}}) {
    SCOPED_TRACE(fmt::format("{} {}", format, scheme));
    const bool keeps = scheme == std::string("keep");
    const ExportPlan plan =
        write(format, recipeFrom(keeps ? "int4" : scheme, {{"*experts*", scheme}}));
    EXPECT_EQ(plan.totals.quantizedTensors, keeps ? 1U : 3U);
    EXPECT_FALSE(written_->find(kBoth));
    const std::vector<float> stack = stackIn(plan);
    EXPECT_EQ(floatsOf(*written_, kAt + "experts.0.up_proj.weight"),
              rowsOf(stack, kInner, 1, kInner));
    EXPECT_EQ(floatsOf(*written_, kAt + "experts.1.gate_proj.weight"),
              rowsOf(stack, 2 * kInner, 1, kInner));
  }
}

TEST_F(StackedExperts, TheRowsAndBiasesOfGptOssTakeTurns) {
  makeModel("gpt_oss", "GptOssForCausalLM", true);
  const std::vector<float> biases = floatsOf(*model_, kBoth + "_bias");
  const ExportPlan plan = write("mlx", recipeFrom("int4:b64:asym"));
  EXPECT_THAT(plan.runtimes, ElementsAre("mlx-lm"));
  EXPECT_EQ(floatsOf(*written_, kAt + "experts.up_proj.weight"),
            rowsOf(stackIn(plan), 1, 2, kExperts * kInner));
  EXPECT_EQ(floatsOf(*written_, kAt + "experts.up_proj.bias"),
            rowsOf(biases, 1, 2, kExperts * kInner, 1));

  // GPTQModel takes halves.
  const ExportPlan apart = write("gptq", recipeFrom("int4"));
  EXPECT_EQ(floatsOf(*written_, kAt + "experts.1.gate_proj.weight"),
            rowsOf(stackIn(apart), 2 * kInner, 1, kInner));
  EXPECT_EQ(floatsOf(*written_, kAt + "experts.1.gate_proj.bias"),
            rowsOf(biases, 2 * kInner, 1, kInner, 1));
}

TEST_F(StackedExperts, ATrellisIsCutBetweenItsTiles) {
  makeModel("qwen3_moe", "Qwen3MoeForCausalLM", false);
  const ExportPlan plan = write("exl3", recipeFrom("keep", {{"*gate_up_proj", "trellis1"}}));
  EXPECT_EQ(floatsOf(*written_, kAt + "experts.1.up_proj.weight"),
            rowsOf(stackIn(plan), 3 * kInner, 1, kInner));
  EXPECT_EQ(describeRuntimes(plan), "Should load in ExLlamaV3, whose loader was read but not run");
}

TEST_F(StackedExperts, StayWholeForTransformersWhereOnlyVllmLoadsThemQuantized) {
  makeModel("granitemoe", "GraniteMoeForCausalLM", false);
  Recipe preset = recipeFrom("int4:b64");
  preset.preset = "W4A16";
  for (const Recipe& asked : {preset, recipeFrom("int4:b64", {{"*experts*", "int4:b64"}})}) {
    EXPECT_THAT(write("compressed-tensors", asked).runtimes, ElementsAre("vLLM"));
    EXPECT_TRUE(written_->find(kAt + "experts.1.down_proj.weight"));
  }
  for (const Recipe& recipe :
       {recipeFrom("int4:b64"), recipeFrom("int8:row"),
        recipeFrom("int4:b64", {{"*down_proj", "keep"}, {"*experts*", "int4:b64"}})}) {
    EXPECT_THAT(write("compressed-tensors", recipe).runtimes, ElementsAre("vLLM", "transformers"));
    EXPECT_EQ(floatsOf(*written_, kBoth), floatsOf(*model_, kBoth));
  }
}

TEST_F(StackedExperts, StayWholeInASchemeThatNoRuntimeLoadsThemIn) {
  makeModel("qwen3_moe", "Qwen3MoeForCausalLM", false);
  for (const char* scheme : {"fp8_e4m3:tile128", "w8a8_fp8", "uint4:b64"}) {
    SCOPED_TRACE(scheme);
    const ExportPlan plan = write("compressed-tensors", recipeFrom(scheme));
    EXPECT_THAT(plan.runtimes, ElementsAre("transformers"));
    EXPECT_THAT(assignmentOf(plan, kBoth).reason, HasSubstr("nor would vLLM"));
    EXPECT_EQ(floatsOf(*written_, kBoth), floatsOf(*model_, kBoth));
  }
}

TEST_F(StackedExperts, ANoteGivesTheRuleThatQuantizesThemForVllmAlone) {
  makeModel("qwen3_vl_moe", "Qwen3VLMoeForConditionalGeneration", false);
  EXPECT_THAT(
      write("compressed-tensors", recipeFrom("int4:b64")).model->notices,
      testing::Contains(testing::ContainsRegex("a rule for '\\*.experts.\\*'.*random ones")));
}

TEST_F(StackedExperts, AreKeptWhereTheirPiecesWouldShareScales) {
  makeModel("llama4_text", "Llama4ForCausalLM", true);
  const ExportPlan plan = write("bitsandbytes", recipeFrom("nf4:b128:nested"));
  EXPECT_THAT(assignmentOf(plan, kBoth).reason, HasSubstr("would share scales"));
}

}  // namespace
}  // namespace quantscope::test
