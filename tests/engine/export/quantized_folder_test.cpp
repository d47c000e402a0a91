// The targets bitsandbytes and compressed-tensors. `./run interop` loads them in transformers.

#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "engine/readers/reader.h"
#include "engine/session/open_model.h"
#include "tests/engine/export/export_fixture.h"

namespace quantscope::test {
namespace {

using Json = nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kQuery = "model.layers.0.self_attn.q_proj.weight";
constexpr const char* kKey = "model.layers.0.self_attn.k_proj.weight";
constexpr const char* kValue = "model.layers.0.self_attn.v_proj.weight";
constexpr const char* kOutput = "model.layers.0.self_attn.o_proj.weight";
constexpr const char* kDown = "model.layers.0.mlp.down_proj.weight";

const std::string kOutsideLayers = R"((?!(.*\.)?\d+(\.|$)).+)";

class QuantizedFolderTest : public ExportFixture {
 protected:
  Json config() const { return Json::parse(readFile(folder_ / "out/config.json")); }
  Json quantization() const { return config().at("quantization_config"); }

  /// The arrays as they lie in the file, not joined into weights.
  ModelPointer arrays() const {
    return withContext(makeModel({}, readWeightFile(folder_ / "out/model.safetensors")));
  }

  std::string formOf(const std::string& key) const {
    const auto stored = arrays();
    const TensorInfo& array = stored->tensors()[stored->find(key).value()];
    return array.typeName + Json(array.shape).dump();
  }
};

class BitsandbytesTarget : public QuantizedFolderTest {
 protected:
  const Destination out_{"out", "bitsandbytes", true};
};

TEST_F(BitsandbytesTarget, EverySchemeReadsBackWithThePlannedError) {
  const auto model = makeFolder(llamaTensors());
  for (const char* scheme : {"nf4", "fp4:b128", "nf4:b32:nested", "fp4:nested:search"}) {
    const ExportPlan plan = exportAs(model, recipeFrom(scheme), out_);
    EXPECT_EQ(plan.totals.quantizedTensors, 7U) << scheme;
    EXPECT_EQ(assignmentOf(plan, kDown).scheme->blockSize, 32);  // Its rows have 96 weights.
    expectPlannedValues(plan, "out");
  }
  EXPECT_EQ(formOf(kKey), "uint8[2048,1]");
  EXPECT_EQ(formOf(kKey + std::string(".absmax")), "uint8[64]");
  EXPECT_EQ(quantization().at("bnb_4bit_quant_type"), "fp4");
  EXPECT_EQ(quantization().at("bnb_4bit_use_double_quant"), true);
  EXPECT_EQ(quantization().at("bnb_4bit_compute_dtype"), "bfloat16");
  EXPECT_EQ(quantization().at("llm_int8_skip_modules"),
            Json({"lm_head", "model.embed_tokens", R"((.*\.)?embed_tokens$)", R"((.*\.)?lm_head$)",
                  kOutsideLayers}));
  EXPECT_EQ(config().at("dtype"), "bfloat16");
}

TEST_F(BitsandbytesTarget, Conv1dIsTransposedOnlyWhereItIsQuantized) {
  const auto model = makeFolder(gpt2Tensors(), R"({"model_type": "gpt2"})");
  const ExportPlan plan = exportAs(model, recipeFrom("nf4", {{"h.1.*", "keep"}}), out_);
  expectPlannedValues(plan, "out");
  EXPECT_EQ(formOf("h.1.mlp.c_fc.weight"), "float32[64,96]");
  EXPECT_THAT(quantization().at("llm_int8_skip_modules").get<std::vector<std::string>>(),
              testing::IsSupersetOf({"h.1.attn.c_proj", "lm_head"}));

  const std::string name = "h.0.mlp.c_fc.weight";
  const TensorInfo& prepared = plan.model->tensors()[plan.model->find(name).value()];
  EXPECT_THAT(prepared.shape, ElementsAre(96, 64));
  EXPECT_EQ(prepared.rearranged, "transposed");
  EXPECT_EQ(floatsOf(*plan.model, name)[5 * 64 + 2], floatsOf(*model, name)[2 * 96 + 5]);
}

TEST_F(BitsandbytesTarget, ItsOwnExportSimulatesInTheOriginalOrientation) {
  exportAs(makeFolder(gpt2Tensors(), R"({"model_type": "gpt2"})"), recipeFrom("nf4"), out_);
  const auto quantized = openModel(folder_ / "out");
  exportAs(quantized, recipeFrom("keep"), {"plain", "simulated"});
  const std::string square = "h.0.attn.c_proj.weight";
  const std::vector<float> stored = floatsOf(*quantized, square);
  const std::vector<float> plain = floatsOf(*openModel(folder_ / "plain"), square);
  for (int i = 0; i < 64; ++i) EXPECT_EQ(plain[3 * 64 + i], stored[i * 64 + 3]);
  EXPECT_FALSE(
      Json::parse(readFile(folder_ / "plain/config.json")).contains("quantization_config"));
}

TEST_F(BitsandbytesTarget, ASkippedNameNeverMatchesAQuantizedModule) {
  const auto model = makeFolder(
      {randomTensor("fc.weight", {32, 64}), randomTensor("block.fc.weight", {32, 64}),
       randomTensor("block.1.weight", {32, 64}), randomTensor("block.10.weight", {32, 64})});
  exportAs(model, recipeFrom("nf4", {{"fc.*", "keep"}, {"block.1.*", "keep"}}), out_);
  EXPECT_EQ(quantization().at("llm_int8_skip_modules"),
            Json({"lm_head", R"((.*\.)?block\.1$)", R"((.*\.)?lm_head$)", R"((model\.)?fc$)",
                  R"((?!(.*\.)?block\.fc$|(model\.)?block\.fc$|(.*\.)?\d+(\.|$)).+)"}));
}

TEST_F(BitsandbytesTarget, AnAbsentHeadIsSkippedUnderEachOfItsNames) {
  exportAs(makeFolder({randomTensor(kQuery, {32, 64})}, R"({"model_type": "gpt_neox"})"),
           recipeFrom("nf4"), out_);
  EXPECT_THAT(quantization().at("llm_int8_skip_modules").get<std::vector<std::string>>(),
              testing::IsSupersetOf({"lm_head", "embed_out"}));
}

TEST_F(BitsandbytesTarget, WhatTheRuntimeCannotTakeIsKeptWithTheReason) {
  const std::map<std::string, std::string> reasons{
      {"model.embed_tokens.weight", "embeddings"},
      {"lm_head.weight", "head"},
      {"model.embed_tokens.2.weight", "embeddings"},
      {"model.layers.0.mlp.gate.weight", "routers"},
      {"model.layers.0.mlp.experts.0.up_proj.weight", "experts"},
      {"model.layers.0.mixer.A_log", "only linear"}};
  std::vector tensors{randomTensor(kQuery, {32, 64})};
  for (const auto& [name, reason] : reasons) tensors.push_back(randomTensor(name, {32, 64}));
  const ExportPlan plan =
      exportAs(makeFolder(tensors), recipeFrom("nf4"), {"out", "bitsandbytes", false, true});
  for (const auto& [name, reason] : reasons) {
    EXPECT_FALSE(assignmentOf(plan, name).scheme) << name;
    EXPECT_THAT(assignmentOf(plan, name).reason, HasSubstr(reason));
  }
  ASSERT_EQ(plan.deviations.size(), reasons.size());
  EXPECT_EQ(plan.deviations[0].extraBytes, 32 * 64 * 4 - 32 * 64 * 9 / 16);
}

TEST_F(BitsandbytesTarget, RefusalsGiveTheWayRound) {
  const auto model = makeFolder(llamaTensors());
  EXPECT_THAT(errorOf(model, recipeFrom("int4"), out_),
              HasSubstr("the nearest that it can is nf4"));
  EXPECT_THAT(errorOf(model, recipeFrom("nf4:scale=f16"), out_), HasSubstr("float32 or nested"));
  EXPECT_THAT(errorOf(model, recipeFrom("keep"), out_), HasSubstr("no linear layer"));
  EXPECT_THAT(errorOf(openSampleModel(), recipeFrom("nf4"), out_), HasSubstr("no config.json"));
  EXPECT_THAT(errorOf(openModel(dataPath("samples/gguf/f16.gguf")), recipeFrom("nf4"), out_),
              HasSubstr("Hugging Face folder"));
  EXPECT_THAT(filesIn(folder_), ElementsAre("source"));
}

class CompressedTensorsTarget : public QuantizedFolderTest {
 protected:
  const Destination out_{"out", "compressed-tensors", true};
};

TEST_F(CompressedTensorsTarget, EverySchemeHasItsArraysAndReadsBackWithThePlannedError) {
  struct Case {
    const char* scheme;
    const char* format;
    const char* codesKey;
    const char* codes;
    const char* scales;
  };
  const auto model = makeFolder(llamaTensors());
  for (const Case& expected : std::vector<Case>{
           {"int4", "pack-quantized", "_packed", "int32[128,16]", "bfloat16[128,4]"},
           {"int8:row:search", "pack-quantized", "_packed", "int32[128,32]", "bfloat16[128,1]"},
           {"fp8_e4m3", "naive-quantized", "", "float8_e4m3fn[128,128]", "bfloat16[1]"},
           {"fp8_e4m3:tile128", "naive-quantized", "", "float8_e4m3fn[128,128]", "bfloat16[1,1]"},
           {"nvfp4", "nvfp4-pack-quantized", "_packed", "uint8[128,64]", "float8_e4m3fn[128,8]"},
           {"mxfp4", "mxfp4-pack-quantized", "_packed", "uint8[128,64]", "uint8[128,4]"}}) {
    SCOPED_TRACE(expected.scheme);
    const ExportPlan plan = exportAs(model, recipeFrom(expected.scheme), out_);
    EXPECT_EQ(plan.totals.quantizedTensors, 7U);
    EXPECT_FALSE(assignmentOf(plan, kOutput).fallbackFrom);
    EXPECT_EQ(formOf(kOutput + std::string(expected.codesKey)), expected.codes);
    EXPECT_EQ(formOf(kOutput + std::string("_scale")), expected.scales);
    EXPECT_EQ(quantization().at("format"), expected.format);
    const auto reopened = openModel(folder_ / "out");
    for (const ResultPointer& result : plan.results) {
      const std::string& name = plan.model->tensors()[result->tensor].name;
      expectPlannedError(plan, result->tensor, floatsOf(*reopened, name));
    }
  }
  EXPECT_EQ(quantization().at("config_groups").at("group_0").at("targets"), Json({"Linear"}));
  EXPECT_EQ(quantization().at("ignore"),
            Json({"lm_head", "model.embed_tokens", R"(re:(.*\.)?embed_tokens$)",
                  R"(re:(.*\.)?lm_head$)", "re:" + kOutsideLayers}));
}

TEST_F(CompressedTensorsTarget, ScalesHaveTheTypeThatTheConfigLoads) {
  const auto model = makeFolder(llamaTensors(DataType::F32),
                                R"({"model_type": "llama", "torch_dtype": "float16"})");
  const ExportPlan plan = exportAs(model, recipeFrom("int8:scale=f32"), out_);
  EXPECT_EQ(toString(assignmentOf(plan, kKey).scheme), "int8");
  EXPECT_EQ(formOf(kKey + std::string("_scale")), "float16[32,4]");
}

TEST_F(CompressedTensorsTarget, AGroupThatDoesNotDivideFallsBackAndStrictRefusesThat) {
  std::vector<MemoryTensor> tensors = llamaTensors();
  tensors.push_back(randomTensor("model.forty.weight", {64, 40}));
  tensors.push_back(randomTensor("model.odd.weight", {64, 33}));
  const auto model = makeFolder(tensors);
  EXPECT_THAT(errorOf(model, recipeFrom("int4:b128"), {"out", "compressed-tensors", false, true}),
              HasSubstr("groups of 128 do not divide rows of 40"));
  EXPECT_FALSE(exists(folder_ / "out"));

  const ExportPlan plan = exportAs(model, recipeFrom("int4:b128"), out_);
  EXPECT_EQ(plan.totals.fallbackTensors, 3U);
  EXPECT_EQ(toString(assignmentOf(plan, kDown).scheme), "int4:scale=bf16");
  EXPECT_EQ(toString(assignmentOf(plan, "model.forty.weight").scheme), "int8:row:scale=bf16");
  EXPECT_FALSE(assignmentOf(plan, "model.odd.weight").scheme);
  expectPlannedValues(plan, "out");
}

TEST_F(CompressedTensorsTarget, AMixtureNamesItsModulesAndFusedLayersShareTheBestScheme) {
  const ExportPlan plan =
      exportAs(makeFolder(llamaTensors()),
               recipeFrom("nvfp4", {{"*.v_proj.*", "int8:row"}, {"*.up_proj.*", "keep"}}), out_);
  for (const char* name : {kQuery, kKey, kValue}) {
    EXPECT_EQ(toString(assignmentOf(plan, name).scheme), "int8:row:scale=bf16");
  }
  EXPECT_EQ(toString(assignmentOf(plan, kQuery).fallbackFrom), "nvfp4");
  EXPECT_THAT(assignmentOf(plan, kQuery).reason, HasSubstr(kValue));
  EXPECT_FALSE(assignmentOf(plan, "model.layers.0.mlp.gate_proj.weight").scheme);
  expectPlannedValues(plan, "out");
  EXPECT_EQ(quantization().at("format"), "mixed-precision");
  EXPECT_EQ(quantization().at("config_groups").at("group_0").at("targets"),
            Json({R"(re:(.*\.)?layers\.0\.mlp\.down_proj$|(.*\.)?layers\.0\.self_attn\.o_proj$)"}));
  EXPECT_EQ(quantization().at("ignore").size(), 9U);
}

TEST_F(CompressedTensorsTarget, FusedLayersShareTheTensorScaleOfTheirLargestWeight) {
  const auto model = makeFolder(llamaTensors());
  exportAs(model, recipeFrom("nvfp4"), out_);
  const auto scaleOf = [&](const char* name) {
    return readWhole<float>(*arrays(), name + std::string("_global_scale")).at(0);
  };
  const auto largestOf = [&](const char* name) {
    return std::abs(
        std::ranges::max(floatsOf(*model, name), {}, [](float w) { return std::abs(w); }));
  };
  for (const char* name : {kQuery, kKey, kValue})
    EXPECT_EQ(scaleOf(name), 448 * 6 / largestOf(kKey));
  EXPECT_EQ(scaleOf(kOutput), 448 * 6 / largestOf(kOutput));
}

TEST_F(CompressedTensorsTarget, AFusedSetIsKeptWholeIfOneMemberHasNaN) {
  std::vector<MemoryTensor> tensors = llamaTensors(DataType::F32);
  const float nan = NAN;
  std::memcpy(tensorNamed(tensors, kValue).bytes.data(), &nan, sizeof nan);
  const auto model = makeFolder(tensors);
  for (const char* scheme : {"nvfp4", "int4"}) {
    const ExportPlan plan = exportAs(model, recipeFrom(scheme), out_);
    for (const char* name : {kQuery, kKey, kValue}) EXPECT_FALSE(assignmentOf(plan, name).scheme);
    EXPECT_THAT(assignmentOf(plan, kQuery).reason, HasSubstr(kValue));
    EXPECT_TRUE(assignmentOf(plan, kOutput).scheme);
    expectPlannedValues(plan, "out");
  }
}

TEST_F(CompressedTensorsTarget, TheExpertsOfALayerShareASchemeThatFitsThemAll) {
  std::vector tensors{randomTensor(kQuery, {32, 128})};
  for (const std::string at : {"model.layers.0.mlp.experts.0.", "model.layers.0.mlp.experts.1."}) {
    tensors.push_back(randomTensor(at + "w1.weight", {64, 128}));
    tensors.push_back(randomTensor(at + "w2.weight", {128, 64}));
  }
  const ExportPlan plan = exportAs(makeFolder(tensors), recipeFrom("int4:b128"), out_);
  EXPECT_EQ(plan.totals.fallbackTensors, 4U);
  EXPECT_EQ(assignmentOf(plan, "model.layers.0.mlp.experts.1.w1.weight").scheme->blockSize, 64);
  EXPECT_EQ(quantization().at("config_groups").at("group_0").at("targets"),
            Json({R"(re:(.*\.)?layers\.0\.mlp\.experts\.\d+\.\w+$)"}));
}

TEST_F(CompressedTensorsTarget, ItsOwnExportCanBeQuantizedAgain) {
  exportAs(makeFolder(llamaTensors()), recipeFrom("fp8_e4m3:row"), {"fp8", "compressed-tensors"});
  const ExportPlan plan = exportAs(openModel(folder_ / "fp8"), recipeFrom("int4"), out_);
  EXPECT_EQ(plan.results.size(), llamaTensors().size());
  expectPlannedValues(plan, "out");
}

TEST_F(CompressedTensorsTarget, RefusalsGiveTheWayRound) {
  EXPECT_THAT(errorOf(makeFolder(llamaTensors()), recipeFrom("int5:b64"), out_),
              HasSubstr("the W8A8 schemes; the nearest that it can is int4:b64"));
  EXPECT_THAT(errorOf(makeFolder(gpt2Tensors(), "{}", "gpt2"), recipeFrom("int4"), out_),
              HasSubstr("export it as bitsandbytes"));
}

TEST(Targets, AcceptTheirCandidatesAndTheNearestToAnyScheme) {
  for (const Target& target : targetTable()) {
    for (const std::string_view text : target.candidates) {
      EXPECT_EQ(target.refusal(parseScheme(text)), "") << target.name << " " << text;
    }
    for (const SchemeType& type : schemeTable()) {
      EXPECT_EQ(target.refusal(nearestAccepted(target, defaultScheme(type))), "") << type.name;
    }
  }
}

}  // namespace
}  // namespace quantscope::test
