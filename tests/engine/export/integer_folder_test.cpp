// The targets gptq, awq and mlx, and the presets of compressed-tensors. `./run interop int_folders`
// loads them in their runtimes, and conventions_test.py holds our reader to those libraries' files.

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "engine/analysis/pages.h"
#include "engine/model/act_order.h"
#include "engine/readers/reader.h"
#include "engine/session/open_model.h"
#include "tests/engine/export/export_fixture.h"

namespace quantscope::test {
namespace {

class IntegerFolder : public ExportFixture {
 protected:
  static constexpr const char* kConfig =
      R"({"model_type": "llama", "architectures": ["LlamaForCausalLM"]})";
  static inline const std::string kUp = "model.layers.0.mlp.up_proj";

  ExportPlan write(const char* format, const Recipe& recipe) {
    if (!model_) model_ = makeFolder(llamaTensors(), kConfig);
    return exportAs(model_, recipe, {"out", format, true});
  }

  nlohmann::json settings(const char* key = "quantization_config") const {
    return nlohmann::json::parse(readFile(folder_ / "out/config.json")).at(key);
  }

  /// The arrays as they lie in the file, not joined into weights.
  ModelPointer stored() const {
    return withContext(makeModel({}, readWeightFile(folder_ / "out/model.safetensors")));
  }

  std::string formOf(const std::string& key) const {
    const ModelPointer arrays = stored();
    const TensorInfo& array = arrays->tensors()[arrays->find(key).value()];
    return array.typeName + nlohmann::json(array.shape).dump();
  }

  ModelPointer model_;
};

TEST_F(IntegerFolder, EveryWidthReadsBackWithThePlannedError) {
  for (const auto& [format, scheme] : {std::pair("gptq", "int2"),
                                       {"gptq", "uint3:b32"},
                                       {"gptq", "int4:asym"},
                                       {"gptq", "uint8:row"},
                                       {"awq", "uint4:b32:search"},
                                       {"awq", "int4:row"},
                                       {"mlx", "int3"},
                                       {"mlx", "int6:asym"},
                                       {"compressed-tensors", "int4:asym"},
                                       {"compressed-tensors", "uint8:row"},
                                       {"compressed-tensors", "w8a8_int8"}}) {
    SCOPED_TRACE(fmt::format("{} {}", format, scheme));
    const ExportPlan plan = write(format, recipeFrom(scheme));
    EXPECT_EQ(plan.totals.quantizedTensors, format == std::string("mlx") ? 9U : 7U);
    expectPlannedValues(plan, "out");
  }
}

TEST_F(IntegerFolder, GptqGivesAllLayersTheGroupsThatFitThemAll) {
  const ExportPlan plan = write("gptq", recipeFrom("int4:b128", {{"*o_proj.weight", "keep"}}));
  EXPECT_EQ(settings(), nlohmann::json::parse(R"({
    "quant_method": "gptq", "bits": 4, "group_size": 32, "sym": true, "desc_act": false,
    "lm_head": false, "checkpoint_format": "gptq", "pack_dtype": "int32",
    "dynamic": {"-:model\\.layers\\.0\\.self_attn\\.o_proj$": {}},
    "modules_in_block_to_quantize": [[
      "model.layers.0.mlp.down_proj", "model.layers.0.mlp.gate_proj", "model.layers.0.mlp.up_proj",
      "model.layers.0.self_attn.k_proj", "model.layers.0.self_attn.q_proj",
      "model.layers.0.self_attn.v_proj"]]})"));
  EXPECT_THAT(plan.runtimes, testing::ElementsAre("GPTQModel", "transformers"));
  EXPECT_EQ(formOf(kUp + ".qweight"), "int32[16,96]");
  EXPECT_EQ(formOf(kUp + ".scales"), "float16[4,96]");
  EXPECT_EQ(readWhole<std::uint32_t>(*stored(), kUp + ".qzeros"), std::vector(48, 0x77777777U));
  EXPECT_EQ(readWhole<std::int32_t>(*stored(), kUp + ".g_idx").at(100), 3);

  EXPECT_THAT(write("gptq", recipeFrom("uint4")).runtimes, testing::ElementsAre("transformers"));
  EXPECT_EQ(settings().at("sym"), false);
}

TEST_F(IntegerFolder, AwqTurnsFreeOffsetsIntoZeroPoints) {
  const ExportPlan plan = write("awq", recipeFrom("int4:asym"));
  EXPECT_EQ(toString(assignmentOf(plan, kUp + ".weight").scheme), "uint4:b32");
  EXPECT_EQ(settings(), nlohmann::json::parse(R"({"quant_method": "awq", "bits": 4,
    "group_size": 32, "zero_point": true, "version": "gemm"})"));
  EXPECT_EQ(formOf(kUp + ".qweight"), "int32[128,12]");
  EXPECT_EQ(formOf(kUp + ".qzeros"), "int32[4,12]");
  EXPECT_THAT(errorOf(model_, recipeFrom("int8"), {"other", "awq"}),
              testing::HasSubstr("only integers of 4 bits; the nearest that it can is"));
}

TEST_F(IntegerFolder, MlxNamesTheModulesThatDiffer) {
  write("mlx", recipeFrom("int4:b64:asym", {{"lm_head.weight", "int8:b64:asym"}}));
  EXPECT_EQ(settings("quantization"), nlohmann::json::parse(R"({
    "group_size": 64, "bits": 4, "mode": "affine",
    "lm_head": {"group_size": 64, "bits": 8, "mode": "affine"},
    "model.layers.0.mlp.down_proj": {"group_size": 32, "bits": 4, "mode": "affine"}})"));
  EXPECT_EQ(formOf(kUp + ".weight"), "uint32[96,16]");
  EXPECT_EQ(formOf(kUp + ".biases"), "bfloat16[96,2]");
}

TEST_F(IntegerFolder, MlxGetsTheSettingsUnderTheNamesThatItReads) {
  model_ = makeFolder(llamaTensors(), R"({"model_type": "llama",
    "rope_parameters": {"rope_type": "linear", "factor": 2, "rope_theta": 500000}})");
  write("mlx", recipeFrom("int4:asym"));
  EXPECT_EQ(settings("rope_theta"), 500'000);
  EXPECT_EQ(settings("rope_scaling"), nlohmann::json::parse(R"({"type": "linear",
    "rope_type": "linear", "factor": 2, "rope_theta": 500000})"));
  EXPECT_EQ(settings("tie_word_embeddings"), false);
}

TEST_F(IntegerFolder, MlxLmIsNotNamedWhereItWouldDropTheRopeScaling) {
  for (const auto& [members, isDropped] :
       {std::pair(R"("qwen3_moe", "rope_scaling": {"type": "yarn", "factor": 4})", true),
        {R"("mixtral", "rope_parameters": {"rope_type": "linear", "factor": 2})", true},
        {R"("qwen3_moe", "rope_scaling": null, "rope_parameters": {"rope_type": "default"})",
         false},
        {R"("qwen3", "rope_scaling": {"rope_type": "yarn", "factor": 4})", false}}) {
    SCOPED_TRACE(members);
    model_ = makeFolder(
        llamaTensors(),
        fmt::format(R"({{"architectures": ["SomeForCausalLM"], "model_type": {}}})", members));
    const ExportPlan plan = write("mlx", recipeFrom("int4:asym"));
    EXPECT_EQ(plan.runtimes.empty(), isDropped);
    EXPECT_THAT(plan.model->notices,
                testing::Contains(testing::HasSubstr("rope scaling")).Times(isDropped ? 1 : 0));
  }
}

TEST_F(IntegerFolder, MlxLmIsNotNamedWhereItWouldSeeMoreThanTheWindow) {
  for (
      const auto& [members, note] :
      {std::pair(R"("mistral", "sliding_window": 4096)", "beyond 4096 tokens"),
       {R"("mistral", "sliding_window": null)", ""},
       {R"("mistral", "sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"])",
        ""},
       {R"("gemma2", "sliding_window": 4096, "max_position_embeddings": 8192)", "sliding window"},
       {R"("phi3", "sliding_window": 8192, "max_position_embeddings": 8192)", ""},
       {R"("phi3", "rope_scaling": {"type": "longrope"})", "however short"},
       {R"("qwen2", "sliding_window": 8, "use_sliding_window": false)", ""},
       {R"("qwen2", "sliding_window": 8, "use_sliding_window": true)", "beyond 8 tokens"}}) {
    SCOPED_TRACE(members);
    model_ = makeFolder(
        llamaTensors(),
        fmt::format(R"({{"architectures": ["SomeForCausalLM"], "model_type": {}}})", members));
    const ExportPlan plan = write("mlx", recipeFrom("int4:asym"));
    EXPECT_EQ(plan.runtimes.empty(), *note != 0);
    EXPECT_THAT(plan.model->notices,
                testing::Contains(testing::HasSubstr(*note != 0 ? note : "mlx-lm"))
                    .Times(*note != 0 ? 1 : 0));
  }
}

TEST_F(IntegerFolder, ActOrderShowsItsBytesWithTheColumnsSortedByGroup) {
  const ExportPlan plan = write("gptq", recipeFrom("uint4:b32"));
  const ModelPointer arrays = stored();
  const std::vector<std::int32_t> inOrder = readWhole<std::int32_t>(*arrays, kUp + ".g_idx");
  std::vector<std::int32_t> scattered(inOrder.size());
  for (std::size_t column = 0; column < scattered.size(); ++column)
    scattered[column] = static_cast<std::int32_t>(column % 4);
  const auto textOf = [](const std::vector<std::int32_t>& groups) {
    return std::string(reinterpret_cast<const char*>(groups.data()), 4 * groups.size());
  };
  std::string file = readFile(folder_ / "out/model.safetensors");
  for (std::size_t at = 0; (at = file.find(textOf(inOrder))) != file.npos;)
    file.replace(at, 4 * inOrder.size(), textOf(scattered));
  writeFile(folder_ / "out/model.safetensors", file);

  const ModelPointer model = openModel(folder_ / "out");
  const std::size_t tensor = model->find(kUp + ".weight").value();
  const auto order = model->tensors()[tensor].actOrder;
  ASSERT_TRUE(order);
  EXPECT_EQ(order->weightAt(128 + 33), 128 + 5);
  EXPECT_EQ(order->placeOf(128 + 5), 128 + 33);
  const std::vector<float> values = floatsOf(*model, kUp + ".weight");
  Task task;
  const WeightPage page =
      quantizer_.readings(*model, {.tensor = tensor}, {0, std::ssize(values)}, task);
  for (std::int64_t place = 0; place < std::ssize(values); ++place) {
    ASSERT_EQ(page.readings.at(place).decoded, values[order->weightAt(place)]) << place;
    ASSERT_EQ(page.originals.at(place), values[order->weightAt(place)]) << place;
  }
}

TEST_F(IntegerFolder, ScalesWithoutTheirCodesAreNoOrdinaryTensors) {
  const ModelPointer model = makeFolder({randomTensor(kUp + ".suh", {128}, DataType::F16),
                                         randomTensor(kUp + ".svh", {128}, DataType::F16)});
  EXPECT_THAT(model->tensors().front().note, testing::HasSubstr("up_proj.trellis' are missing"));
}

TEST_F(IntegerFolder, WarnsOfTheFamiliesThatGptqModelMisreads) {
  const auto warning = testing::Contains(testing::HasSubstr("GPTQModel's own loader"));
  EXPECT_THAT(write("awq", recipeFrom("uint4")).model->notices, testing::Not(warning));
  model_ = makeFolder(llamaTensors(), R"({"model_type": "phi3"})");
  EXPECT_THAT(write("awq", recipeFrom("uint4")).model->notices, warning);
}

TEST_F(IntegerFolder, MlxStacksRoutedExpertsWithinOneShard) {
  const auto expert = [](int number, const char* layer) {
    return fmt::format("model.layers.0.mlp.experts.{}.{}.weight", number, layer);
  };
  std::vector<MemoryTensor> tensors = llamaTensors();
  for (int i = 0; i < 11; ++i) {
    for (const char* layer : {"up_proj", "down_proj"})
      tensors.push_back(randomTensor(expert(i, layer), {32, 64}, DataType::BF16));
  }
  const ModelPointer model = makeFolder(tensors, R"({"model_type": "qwen3_moe"})");
  const Recipe recipe = recipeFrom(
      "int4:asym", {{expert(3, "up_proj"), "int8:asym"}, {expert(5, "down_proj"), "keep"}});
  const ExportPlan plan = exportAs(model, recipe, {"out", "mlx", true, false, 2000});

  const ModelPointer reopened = openModel(folder_ / "out");
  for (const char* layer : {"up_proj", "down_proj"}) {
    const std::vector<float> stack =
        floatsOf(*reopened, fmt::format("model.layers.0.mlp.switch_mlp.{}.weight", layer));
    ASSERT_EQ(stack.size(), 11U * 2048);
    const std::vector<float> last(stack.end() - 2048, stack.end());
    if (layer == std::string("down_proj")) {
      EXPECT_EQ(last, floatsOf(*model, expert(10, layer)));
    } else {
      expectPlannedError(plan, plan.model->find(expert(10, layer)).value(), last);
    }
  }
  EXPECT_EQ(settings().at("model.layers.0.mlp.switch_mlp.up_proj").at("bits"), 8);
}

TEST_F(IntegerFolder, PresetsOfCompressedTensorsDeclareTheirInputs) {
  model_ = makeFolder(llamaTensors(), kConfig);
  const auto groupOf = [&](const char* preset) {
    write("compressed-tensors", targetOfPreset(preset)->presetRecipe(preset, *model_));
    return settings().at("config_groups").at("group_0");
  };
  EXPECT_EQ(groupOf("w8a8").at("input_activations"), nlohmann::json::parse(R"({"num_bits": 8,
    "type": "int", "symmetric": true, "dynamic": true, "strategy": "token"})"));
  EXPECT_EQ(formOf(kUp + ".weight"), "int8[96,128]");
  EXPECT_EQ(groupOf("FP8_DYNAMIC").at("format"), "float-quantized");
  EXPECT_EQ(groupOf("NVFP4A16").at("input_activations"), nullptr);
  EXPECT_EQ(groupOf("W8A16").at("weights").at("num_bits"), 8);
  EXPECT_EQ(groupOf("W4A16").at("weights").at("symmetric"), true);
  EXPECT_EQ(groupOf("W4A16_ASYM").at("weights").at("symmetric"), false);
  EXPECT_EQ(formOf(kUp + ".weight_zero_point"), "int32[12,1]");
  EXPECT_THAT(errorOf(model_, recipeFrom("w8a8_int8"), {"other", "simulated"}),
              testing::HasSubstr("cannot quantize their inputs"));
}

}  // namespace
}  // namespace quantscope::test
