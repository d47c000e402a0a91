// What a folder must hold and say for its loader. `./run interop families` shows that it suffices.

#include <nlohmann/json.hpp>
#include <regex>

#include "engine/planner/planner.h"
#include "engine/saved/recipe_json.h"
#include "engine/session/open_model.h"
#include "engine/targets/prepare.h"
#include "tests/engine/export/export_fixture.h"

namespace quantscope::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class LoadableFolder : public ExportFixture {
 protected:
  static ModelPointer openCase(const char* name) { return openModel(dataPath("cases") / name); }

  ModelPointer modelOf(const std::string& config, const std::vector<std::string>& modules,
                       DataType type = DataType::BF16) {
    std::vector<MemoryTensor> tensors;
    tensors.reserve(modules.size());
    for (const std::string& module : modules)
      tensors.push_back(randomTensor(module + ".weight", {64, 128}, type));
    return makeFolder(tensors, config, "source" + std::to_string(++sources_));
  }

  nlohmann::json declared() const {
    return nlohmann::json::parse(readFile(folder_ / "out/config.json")).at("quantization_config");
  }

  static bool matches(const std::string& pattern, const std::string& module) {
    return std::regex_search(module, std::regex(pattern), std::regex_constants::match_continuous);
  }

  /// The width that compressed-tensors finds for a module of the loaded model, or 0 for none.
  int bitsFor(const std::string& module) const {
    const auto names = [&](const std::string& entry) {
      return entry.starts_with("re:") ? matches(entry.substr(3), module)
                                      : entry == module || entry == "Linear";
    };
    const nlohmann::json config = declared();
    if (std::ranges::any_of(config.at("ignore"), names)) return 0;
    int bits = 0;
    for (const nlohmann::json& group : config.at("config_groups")) {
      if (std::ranges::none_of(group.at("targets"), names)) continue;
      EXPECT_EQ(bits, 0) << module << " is in two groups";
      bits = group.at("weights").at("num_bits");
    }
    return bits;
  }

  bool isSkipped(const std::string& module) const {
    return std::ranges::any_of(declared().at("llm_int8_skip_modules"), [&](const std::string& key) {
      return matches("(?:" + key + R"()(?=\.|$))", module) || module.ends_with(key);
    });
  }

  bool holds(const std::string& tensor) const {
    return openModel(folder_ / "out")->find(tensor).has_value();
  }

  const Destination packed_{"out", "compressed-tensors", true};
  const Destination fourBit_{"out", "bitsandbytes", true};
  const Destination simulated_{"out", "simulated", true};

 private:
  int sources_ = 0;
};

TEST_F(LoadableFolder, T5KeepsItsSharedEmbedding) {
  for (const Destination& out : {simulated_, fourBit_, packed_}) {
    const ExportPlan plan = exportAs(
        openCase("t5_shared"), recipeFrom(out.format == "bitsandbytes" ? "nf4" : "int8"), out);
    EXPECT_TRUE(holds("shared.weight")) << out.format;
    EXPECT_THAT(plan.runtimes, ElementsAre("transformers"));
  }
}

TEST_F(LoadableFolder, AMixtureNamesVitsLayersBeforeAndAfterTheyAreRenamed) {
  const auto model = modelOf(
      R"({"model_type": "vit"})",
      {"vit.encoder.layer.0.attention.output.dense", "vit.encoder.layer.0.output.dense",
       "vit.encoder.layer.1.output.dense", "vit.encoder.layer.10.output.dense", "classifier"});
  exportAs(model, recipeFrom("int4", {{"*.0.output.*", "int8"}, {"*.1.output.*", "keep"}}),
           packed_);
  EXPECT_EQ(bitsFor("vit.encoder.layer.0.output.dense"), 8);
  EXPECT_EQ(bitsFor("vit.layers.0.mlp.fc2"), 8);
  EXPECT_EQ(bitsFor("layers.0.mlp.fc2"), 8);
  EXPECT_EQ(bitsFor("vit.layers.0.attention.o_proj"), 4);
  EXPECT_EQ(bitsFor("vit.layers.1.mlp.fc2"), 0);
  EXPECT_EQ(bitsFor("vit.layers.10.mlp.fc2"), 4);
  EXPECT_EQ(bitsFor("classifier"), 0);

  exportAs(model, recipeFrom("nf4", {{"*.1.output.*", "keep"}}), fourBit_);
  EXPECT_TRUE(isSkipped("vit.layers.1.mlp.fc2"));
  EXPECT_TRUE(isSkipped("classifier"));
  EXPECT_FALSE(isSkipped("vit.layers.10.mlp.fc2"));
}

TEST_F(LoadableFolder, TheCaseOfVitHasATargetForEachLoadedLayer) {
  const ExportPlan plan =
      exportAs(openCase("vit_two_schemes"),
               loadRecipe(dataPath("cases/vit_two_schemes/recipe.json")), packed_);
  EXPECT_EQ(declared().at("config_groups").size(), 2U);
  EXPECT_EQ(bitsFor("vit.layers.0.attention.q_proj"),
            assignmentOf(plan, "vit.encoder.layer.0.attention.attention.query.weight")
                .scheme->type->bits);
  EXPECT_EQ(bitsFor("vit.layers.0.mlp.fc2"),
            assignmentOf(plan, "vit.encoder.layer.0.output.dense.weight").scheme->type->bits);
}

TEST_F(LoadableFolder, ALanguageModelIsToldFromTheTowerBesideIt) {
  exportAs(modelOf(R"({"model_type": "mistral3"})",
                   {"language_model.model.layers.0.self_attn.o_proj", "language_model.lm_head",
                    "vision_tower.transformer.layers.0.self_attn.o_proj"}),
           recipeFrom("int4", {{"vision*", "int8"}}), packed_);
  EXPECT_EQ(bitsFor("model.language_model.layers.0.self_attn.o_proj"), 4);
  EXPECT_EQ(bitsFor("language_model.model.layers.0.self_attn.o_proj"), 4);
  EXPECT_EQ(bitsFor("model.vision_tower.transformer.layers.0.self_attn.o_proj"), 8);
  EXPECT_EQ(bitsFor("lm_head"), 0);
}

TEST_F(LoadableFolder, GranitesRouterIsKeptAndItsStackedExpertsAreIgnored) {
  const std::string at = "model.layers.0.block_sparse_moe.";
  EXPECT_FALSE(assignmentOf(exportAs(openCase("granite_router"), recipeFrom("nf4"), fourBit_),
                            at + "router.layer.weight")
                   .scheme);
  EXPECT_FALSE(assignmentOf(exportAs(openCase("granite_router"), recipeFrom("int8:row"), packed_),
                            at + "router.layer.weight")
                   .scheme);
  EXPECT_EQ(bitsFor(at + "experts.0.gate_proj"), 0);
  EXPECT_EQ(bitsFor("model.layers.0.self_attn.q_proj"), 8);
}

TEST_F(LoadableFolder, AFormatThatTransformersCannotLoadAFamilyInIsRefused) {
  const auto dinov2 = modelOf(R"({"model_type": "dinov2"})", {"encoder.layer.0.mlp.fc1"});
  EXPECT_THAT(errorOf(dinov2, recipeFrom("int8"), packed_), HasSubstr("export it as bitsandbytes"));
  EXPECT_THAT(exportAs(dinov2, recipeFrom("nf4"), fourBit_).runtimes, ElementsAre("transformers"));
}

TEST_F(LoadableFolder, ALayerThatTheLoaderSplitsIsKeptUnderTheNamesOfItsParts) {
  exportAs(modelOf(R"({"model_type": "nomic_bert"})",
                   {"encoder.layers.0.attn.Wqkv", "encoder.layers.0.attn.out_proj"}),
           recipeFrom("int8"), packed_);
  EXPECT_EQ(bitsFor("layers.0.self_attn.k_proj"), 0);
  EXPECT_EQ(bitsFor("layers.0.self_attn.o_proj"), 8);
}

TEST_F(LoadableFolder, OnlyRoutedExpertsHaveTheirWordInATarget) {
  const std::string at = "model.layers.0.mlp.";
  exportAs(modelOf(R"({"model_type": "deepseek_v3"})",
                   {at + "shared_experts.down_proj", at + "experts.0.down_proj"}),
           recipeFrom("int4", {{"*shared*", "int8"}}), packed_);
  EXPECT_EQ(bitsFor(at + "shared_experts.down_proj"), 8);
  for (const nlohmann::json config = declared();
       const nlohmann::json& group : config.at("config_groups")) {
    EXPECT_EQ(group.at("targets").dump().find("experts") != std::string::npos,
              group.at("weights").at("num_bits") == 4);
  }
}

TEST_F(LoadableFolder, LayersThatBitsandbytesCannotReplaceAreKeptOrRefused) {
  const std::string indexer = "model.layers.0.self_attn.indexer.weights_proj";
  const ExportPlan plan = exportAs(
      modelOf(R"({"model_type": "deepseek_v32"})", {indexer, "model.layers.0.self_attn.o_proj"}),
      recipeFrom("nf4"), fourBit_);
  EXPECT_FALSE(assignmentOf(plan, indexer + ".weight").scheme);
  EXPECT_THAT(errorOf(modelOf(R"({"model_type": "falcon"})", {"transformer.h.0.mlp.dense_h_to_4h"}),
                      recipeFrom("nf4"), fourBit_),
              HasSubstr("bitsandbytes leaves alone"));
  for (const Destination& out : {fourBit_, packed_}) {
    EXPECT_THAT(
        errorOf(modelOf(R"({"model_type": "resnet"})", {"classifier.1"}), recipeFrom("keep"), out),
        HasSubstr("no stack of linear layers"));
  }
}

TEST_F(LoadableFolder, BitsandbytesGetsOnlyShapesThatItsCpuKernelTakes) {
  const ExportPlan plan = exportAs(makeFolder({randomTensor("layers.0.rows.weight", {40, 128}),
                                               randomTensor("layers.0.columns.weight", {64, 96})}),
                                   recipeFrom("nf4"), fourBit_);
  EXPECT_FALSE(assignmentOf(plan, "layers.0.rows.weight").scheme);
  EXPECT_EQ(toString(assignmentOf(plan, "layers.0.columns.weight").scheme), "nf4:b32");
}

TEST_F(LoadableFolder, AModelThatLoadsOnlyDecodedGetsOneSchemeAndSaysSo) {
  for (const char* config :
       {R"({"model_type": "t5"})", R"({"model_type": "falcon"})", R"({"model_type": "mamba"})",
        R"({"model_type": "clip"})", R"({"model_type": "whisper", "is_encoder_decoder": true})"}) {
    const ExportPlan plan =
        exportAs(modelOf(config, {"layers.0.a", "layers.1.a", "layers.2.a"}),
                 recipeFrom("int4", {{"*.1.*", "int8"}, {"*.2.*", "keep"}}), packed_);
    EXPECT_EQ(declared().at("dequantize"), true) << config;
    EXPECT_EQ(bitsFor("layers.0.a"), 8);
    EXPECT_EQ(bitsFor("layers.2.a"), 0);
    EXPECT_THAT(assignmentOf(plan, "layers.0.a.weight").reason, HasSubstr("only in one scheme"));
  }
}

TEST_F(LoadableFolder, Fp4InAFloat32ModelStandsAloneAndIsNeverPlanned) {
  const auto model = modelOf(R"({"model_type": "bert"})",
                             {"encoder.layer.0.a", "encoder.layer.1.a"}, DataType::F32);
  EXPECT_THAT(errorOf(model, recipeFrom("nvfp4", {{"*.1.*", "int8"}}), packed_),
              HasSubstr("only in a bfloat16 model"));
  exportAs(model, recipeFrom("nvfp4"), packed_);
  EXPECT_EQ(declared().at("dequantize"), true);

  Task task;
  const Planner planner(quantizer_, prepare(model, {.target = "compressed-tensors"}, task), {},
                        task);
  std::vector<std::string> tried;
  for (const Baseline& baseline : planner.baselines()) tried.push_back(baseline.name);
  EXPECT_THAT(tried, Contains("int8:row"));
  EXPECT_THAT(tried, Not(Contains(HasSubstr("fp4"))));
}

TEST_F(LoadableFolder, AnUnknownFamilyIsPromisedToNoRuntime) {
  const ExportPlan plan =
      exportAs(modelOf(R"({"model_type": "my_own"})", {"layers.0.a"}), recipeFrom("nf4"), fourBit_);
  EXPECT_THAT(plan.runtimes, IsEmpty());
  EXPECT_THAT(plan.model->notices, ElementsAre(HasSubstr("'my_own' is not known")));
}

TEST_F(LoadableFolder, LayersThatALoadingClassAddsAreNotQuantized) {
  const auto model = modelOf(R"({"model_type": "roberta"})",
                             {"roberta.encoder.layer.0.output.dense", "lm_head.dense"});
  exportAs(model, recipeFrom("int4"), packed_);
  EXPECT_EQ(bitsFor("pooler.dense"), 0);
  EXPECT_EQ(bitsFor("classifier.dense"), 0);
  EXPECT_EQ(bitsFor("lm_head.dense"), 4);
  EXPECT_EQ(bitsFor("encoder.layer.0.output.dense"), 4);
  exportAs(model, recipeFrom("nf4"), fourBit_);
  EXPECT_TRUE(isSkipped("roberta.pooler.dense"));
  EXPECT_TRUE(isSkipped("score"));
  EXPECT_FALSE(isSkipped("lm_head.dense"));
  EXPECT_FALSE(isSkipped("encoder.layer.0.output.dense"));
}

TEST_F(LoadableFolder, EachTowerOfClipDeclaresTheQuantizationUntilItIsDecoded) {
  exportAs(modelOf(R"({"model_type": "clip", "architectures": ["CLIPModel"], "text_config": {}})",
                   {"text_model.encoder.layers.0.a"}),
           recipeFrom("nf4"), fourBit_);
  EXPECT_EQ(nlohmann::json::parse(
                readFile(folder_ / "out/config.json"))["text_config"]["quantization_config"],
            declared());
  exportAs(openModel(folder_ / "out"), recipeFrom("keep"), {"plain", "simulated"});
  EXPECT_THAT(readFile(folder_ / "plain/config.json"), Not(HasSubstr("quantization_config")));
}

TEST_F(LoadableFolder, AFileOfAnotherModelDoesNotTakeTheConfigBesideIt) {
  makeFolder(llamaTensors());
  copy_file(dataPath("cases/vit_two_schemes/model.safetensors"),
            folder_ / "source/other.safetensors");
  copy_file(folder_ / "source/model.safetensors", folder_ / "source/tuned.safetensors");
  EXPECT_THAT(errorOf(openModel(folder_ / "source/other.safetensors"), recipeFrom("nf4"), fourBit_),
              HasSubstr("no config.json of its own"));
  EXPECT_THAT(exportAs(openModel(folder_ / "source/tuned.safetensors"), recipeFrom("nf4"), fourBit_)
                  .runtimes,
              ElementsAre("transformers"));
}

TEST_F(LoadableFolder, AnOutputBesideShardsCanBeReplaced) {
  copy(dataPath("cases/weights_outside_index"), folder_ / "source");
  for (int run = 0; run < 2; ++run) {
    EXPECT_EQ(errorOf(openModel(folder_ / "source"), recipeFrom("int8"),
                      {"source/plain.safetensors", "simulated", true}),
              "(no error)");
  }
}

TEST_F(LoadableFolder, AWrappersPrefixIsRemoved) {
  for (const Destination& out : {simulated_, fourBit_, packed_}) {
    exportAs(openCase("wrapper_prefix"),
             recipeFrom(out.format == "bitsandbytes" ? "nf4" : "int8:row"), out);
    EXPECT_TRUE(holds("model.layers.0.mlp.up_proj.weight")) << out.format;
    EXPECT_TRUE(holds("lm_head.weight"));
    EXPECT_THAT(readFile(folder_ / "out/config.json"), Not(HasSubstr("_orig_mod")));
  }
  exportAs(modelOf(R"({"model_type": "llama"})", {"module.base_model.model.layers.0._orig_mod.a"}),
           recipeFrom("nf4"), fourBit_);
  EXPECT_TRUE(holds("layers.0.a.weight"));
}

TEST_F(LoadableFolder, ARotatedCheckpointIsRefusedByName) {
  for (const Destination& out : {simulated_, fourBit_, packed_}) {
    EXPECT_THAT(errorOf(openCase("rotated_checkpoint"), recipeFrom("keep"), out),
                HasSubstr("transform_config rotates activations by 'R4'"));
  }
}

TEST_F(LoadableFolder, WeightsOutsideTheIndexGoAlongButOtherCopiesDoNot) {
  const std::filesystem::path source = folder_ / "source";
  copy(dataPath("cases/weights_outside_index"), source);
  copy_file(source / "model-00001-of-00002.safetensors", source / "backup.safetensors");
  copy_file(dataPath("calibration/imatrix.safetensors"), source / "importance.safetensors");
  copy_file(dataPath("cases/vit_two_schemes/model.safetensors"), source / "private.safetensors");
  writeFile(source / "half-downloaded.safetensors", "");
  const ExportPlan plan = exportAs(openModel(source), recipeFrom("int8:row"), packed_);
  EXPECT_FALSE(exists(folder_ / "out/private.safetensors"));
  EXPECT_THAT(plan.model->notices, ElementsAre(HasSubstr("private.safetensors stays behind")));
  EXPECT_EQ(readFile(folder_ / "out/mtp.safetensors"), readFile(source / "mtp.safetensors"));
  EXPECT_EQ(bitsFor("mtp.fc"), 0);
  EXPECT_TRUE(exists(folder_ / "out/model.safetensors.index.json"));
  EXPECT_FALSE(exists(folder_ / "out/backup.safetensors"));
  EXPECT_FALSE(exists(folder_ / "out/importance.safetensors"));
}

}  // namespace
}  // namespace quantscope::test
