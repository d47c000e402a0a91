// When a folder names vLLM. `./run interop vllm` loads such folders there.

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <regex>

#include "engine/readers/reader.h"
#include "engine/targets/folder/vllm.h"
#include "tests/engine/export/export_fixture.h"

namespace quantscope::test {
namespace {

class VllmTarget : public ExportFixture {
 protected:
  ModelPointer modelOf(const std::vector<MemoryTensor>& tensors, const char* type,
                       const char* className) {
    return makeFolder(
        tensors, fmt::format(R"({{"model_type": "{}", "architectures": ["{}"], "dtype": "{}"}})",
                             type, className, toString(tensors.front().type)));
  }

  std::string whyNot(const ModelPointer& model, const Recipe& recipe) {
    const ExportPlan plan = exportAs(model, recipe, out_);
    return whyNotInVllm(*plan.model, plan.results);
  }

  nlohmann::json quantization() const {
    return nlohmann::json::parse(readFile(folder_ / "out/config.json")).at("quantization_config");
  }

  const Destination out_{"out", "compressed-tensors", true};
};

TEST_F(VllmTarget, IsNamedOnlyForKnownArchitecturesAndKernels) {
  const auto llama = modelOf(llamaTensors(), "llama", "LlamaForCausalLM");
  // Its down projection has rows of 96, which vLLM pads.
  for (const char* scheme : {"int4:b128", "int8:row", "fp8_e4m3:row", "nvfp4", "mxfp4"}) {
    EXPECT_EQ(whyNot(llama, recipeFrom(scheme)), "") << scheme;
  }
  EXPECT_THAT(whyNot(llama, recipeFrom("int4:b16")), testing::HasSubstr("blocks of 32, 64 or 128"));
  EXPECT_THAT(whyNot(llama, recipeFrom("fp8_e4m3:tile128")), testing::HasSubstr("FP8 tiles"));
  EXPECT_THAT(whyNot(modelOf(llamaTensors(DataType::F16), "llama", "LlamaForCausalLM"),
                     recipeFrom("mxfp4")),
              testing::HasSubstr("only in bfloat16"));
  EXPECT_THAT(
      whyNot(modelOf(llamaTensors(), "llama", "LlamaForQuestionAnswering"), recipeFrom("int4")),
      testing::HasSubstr("architecture"));
  EXPECT_THAT(whyNot(modelOf(llamaTensors(), "glm4_moe", "Glm4MoeForCausalLM"), recipeFrom("int4")),
              testing::HasSubstr("needs head_dim"));
}

TEST_F(VllmTarget, SomeArchitecturesLoadOnlyInOneScheme) {
  const auto model = modelOf(llamaTensors(), "stablelm", "StableLmForCausalLM");
  EXPECT_EQ(whyNot(model, recipeFrom("int4")), "");
  for (const char* other : {"int8", "keep"}) {
    EXPECT_THAT(whyNot(model, recipeFrom("int4", {{"*.o_proj.*", other}})),
                testing::HasSubstr("one scheme"));
  }
}

TEST_F(VllmTarget, RoutedExpertsNeedBlocksAndNoFp8) {
  std::vector<MemoryTensor> tensors = llamaTensors();
  for (const std::string at : {"model.layers.0.mlp.experts.0.", "model.layers.0.mlp.experts.1."}) {
    tensors.push_back(randomTensor(at + "gate_proj.weight", {256, 128}));
    tensors.push_back(randomTensor(at + "up_proj.weight", {256, 128}));
    tensors.push_back(randomTensor(at + "down_proj.weight", {128, 256}));
  }
  const auto model = modelOf(tensors, "qwen3_moe", "Qwen3MoeForCausalLM");
  EXPECT_EQ(whyNot(model, recipeFrom("int4:b64")), "");
  EXPECT_EQ(whyNot(model, recipeFrom("nvfp4")), "");
  EXPECT_THAT(whyNot(model, recipeFrom("fp8_e4m3:row")), testing::HasSubstr("not in FP8"));
  EXPECT_THAT(whyNot(model, recipeFrom("int8:row")), testing::HasSubstr("in blocks"));
  EXPECT_THAT(whyNot(model, recipeFrom("int4:b128")), testing::HasSubstr("one block"));
}

TEST_F(VllmTarget, StackedExpertsAreIgnoredUnderTheNameThatVllmAsksFor) {
  std::vector<MemoryTensor> tensors = llamaTensors();
  tensors.push_back(randomTensor("model.layers.0.feed_forward.experts.gate_up_proj", {2, 128, 64}));
  tensors.push_back(randomTensor("model.layers.0.feed_forward.experts.down_proj", {2, 32, 128}));
  EXPECT_EQ(whyNot(modelOf(tensors, "llama4_text", "Llama4ForCausalLM"),
                   recipeFrom("int4", {{"*experts*", "keep"}})),
            "");
  const auto ignored = quantization().at("ignore").get<std::vector<std::string>>();
  EXPECT_TRUE(std::ranges::any_of(ignored, [](const std::string& entry) {
    return entry.starts_with("re:") &&
           std::regex_match("model.layers.0.feed_forward.experts.0.gate_proj",
                            std::regex(entry.substr(3)));
  }));
}

TEST_F(VllmTarget, TheFusedProjectionsOfLinearAttentionShareTheirScale) {
  const std::string at = "model.layers.0.linear_attn.in_proj_";
  const auto model = modelOf(
      {randomTensor(at + "qkv.weight", {192, 128}), randomTensor(at + "z.weight", {64, 128}),
       randomTensor(at + "b.weight", {16, 128}), randomTensor(at + "a.weight", {16, 128})},
      "qwen3_5", "Qwen3_5ForConditionalGeneration");
  exportAs(model, recipeFrom("nvfp4"), out_);
  const auto arrays = withContext(makeModel({}, readWeightFile(folder_ / "out/model.safetensors")));
  const auto scaleOf = [&](const char* part) {
    return readWhole<float>(*arrays, at + part + ".weight_global_scale").at(0);
  };
  EXPECT_EQ(scaleOf("qkv"), scaleOf("z"));
  EXPECT_EQ(scaleOf("b"), scaleOf("a"));
  EXPECT_NE(scaleOf("qkv"), scaleOf("b"));
}

}  // namespace
}  // namespace quantscope::test
