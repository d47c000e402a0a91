#include <algorithm>
#include <cmath>

#include "engine/analysis/assignment.h"
#include "engine/export/export.h"
#include "engine/session/open_model.h"
#include "engine/targets/gguf/presets.h"
#include "engine/targets/prepare.h"
#include "tests/engine/model/memory_model.h"
#include "tests/engine/readers/gguf/gguf_writer.h"
#include "tests/engine/targets/gguf/decoder_folder.h"

namespace quantscope::test {
namespace {

using testing::ElementsAre;
using GgufFromGguf = GgufExport;
using GgufPresets = GgufExport;

std::string ones(int count) {
  std::string bytes;
  for (int i = 0; i < count; ++i) bytes += bytesOf(1.F);
  return bytes;
}

std::string typeOf(const PreparedModel& model, const std::string& name) {
  return model.tensors()[model.find(name).value()].typeName;
}

TEST_F(GgufFromGguf, KeepingEverythingGivesTheSameFile) {
  for (const auto& entry : std::filesystem::directory_iterator(dataPath("samples/gguf"))) {
    SCOPED_TRACE(entry.path());
    const auto source = openModel(entry.path());
    roundTrip(source);
    EXPECT_TRUE(readFile(folder / "out.gguf") == readFile(entry.path()));

    auto metadata = roundTrip(source, {parseChoice("q5_1")})->catalogue().metadata;
    for (const auto& [key, value] : source->catalogue().metadata) {
      EXPECT_TRUE(metadata[key] == value || key == "general.file_type") << key;
    }
  }
}

TEST_F(GgufFromGguf, WritesEveryTypeThatItAccepts) {
  const auto source = openModel(dataPath("samples/gguf/k_quants.gguf"));
  const Target& target = *targetNamed("gguf");
  std::vector<std::string> accepted;
  for (const SchemeType& type : schemeTable()) {
    if (!target.refusal(defaultScheme(type)).empty()) continue;
    SCOPED_TRACE(type.name);
    accepted.push_back(type.name);
    roundTrip(source, {defaultScheme(type)});
  }
  EXPECT_THAT(accepted, ElementsAre("q2_k", "q3_k", "q4_k", "q4_0", "q4_1", "iq4_nl", "iq4_xs",
                                    "q5_k", "q5_0", "q5_1", "q6_k", "q8_0", "iq1_s", "iq1_m",
                                    "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s", "q1_0",
                                    "tq1_0", "tq2_0", "mxfp4", "nvfp4_gguf", "f16", "bf16", "f32"));
  for (const std::string_view text : target.candidates) {
    EXPECT_EQ(target.refusal(parseScheme(text)), "");
  }
  EXPECT_THROW(roundTrip(source, {parseChoice("mxfp4:planar")}), SchemeError);
  EXPECT_THROW(roundTrip(source, {parseChoice("nvfp4")}), SchemeError);
  EXPECT_THROW(roundTrip(source, {parseChoice("nvfp4_gguf:scaled")}), SchemeError);
}

TEST_F(GgufFromGguf, AnNvfp4TensorsScaleCountsOnceAndStaysInItsOwnTensor) {
  // Scales of 1 and codes of 6.
  std::string records;
  for (int i = 0; i < 32; ++i) records += std::string(4, '\x38') + std::string(32, '\x77');
  constexpr std::uint32_t kNvfp4 = 40;
  const std::string file = GgufWriter()
                               .tensor("a.weight", {256, 8}, kNvfp4, records)
                               .tensor("a.scale", {1}, 0, bytesOf(0.25F))
                               .tensor("b.weight", {256, 4, 2}, kNvfp4, records)
                               .tensor("b.scale", {2}, 0, bytesOf(0.5F) + bytesOf(2.F))
                               .tensor("c.weight", {256, 8}, kNvfp4, records)
                               .bytes();
  writeFile(folder / "m.gguf", file);
  const auto source = openModel(folder / "m.gguf");
  EXPECT_THAT(readWhole<float>(*source, "a.weight"), testing::Each(1.5F));
  EXPECT_EQ(readWhole<float>(*source, "b.weight").front(), 3);
  EXPECT_EQ(readWhole<float>(*source, "b.weight").back(), 12);
  EXPECT_THAT(readWhole<float>(*source, "c.weight"), testing::Each(6.F));

  const ModelPointer prepared = prepare(source, {.target = "gguf"}, task);
  exportModel(quantizer, prepared, {}, {folder / "kept.gguf"}, task);
  EXPECT_TRUE(readFile(folder / "kept.gguf") == file);
  exportModel(quantizer, prepared, {parseChoice("tq2_0")}, {folder / "anew.gguf"}, task);
  const auto requantized = openModel(folder / "anew.gguf");
  EXPECT_EQ(typeOf(*requantized, "a.weight"), "TQ2_0");
  exportModel(quantizer, prepare(requantized, {.target = "gguf"}, task), {parseChoice("f16")},
              {folder / "again.gguf"}, task);
  for (const char* name : {"a.weight", "b.weight", "c.weight"}) {
    const std::vector<float> values = readWhole<float>(*source, name);
    EXPECT_EQ(readWhole<float>(*requantized, name), values) << name;
    if (name[0] == 'c') continue;  // It reads as halves.
    EXPECT_EQ(readWhole<float>(*openModel(folder / "again.gguf"), name), values) << name;
  }
}

TEST_F(GgufFromGguf, DoesNotQuantizeATensorToItsOwnType) {
  const auto source = openModel(dataPath("samples/gguf/k_quants.gguf"));
  EXPECT_EQ(readWhole(*roundTrip(source, {parseChoice("q4_k")}), "blk.0.ffn_up.weight"),
            readWhole(*source, "blk.0.ffn_up.weight"));
}

TEST_F(GgufFromGguf, PassesOnNoAbsolutePath) {
  writeFile(folder / "m.gguf", GgufWriter()
                                   .key("general.name", 8, text("/home/ann/run 3"))
                                   .key("tokenizer.chat_template", 8, text("/no/think"))
                                   .tensor("a.weight", {32}, 0, ones(32))
                                   .bytes());
  const auto metadata = roundTrip(openModel(folder / "m.gguf"))->catalogue().metadata;
  EXPECT_EQ(metadata.at("general.name"), "run 3");
  EXPECT_EQ(metadata.at("tokenizer.chat_template"), "/no/think");
}

TEST_F(GgufFromGguf, JoinsPartsAndChangesOnlyTheKeysAboutQuantization) {
  const std::string oddText = text(std::string("\xFF\0\n", 3));
  const std::string nested = u32(9) + u64(1) + u32(4) + u64(2) + u32(7) + u32(8);
  writeFile(folder / "m-00001-of-00002.gguf",
            GgufWriter()
                .key("odd", 8, oddText)
                .key("general.file_type", 4, u32(0))
                .key("quantize.imatrix.file", 8, text("old"))
                .part(0, 2, 3)
                .key("nested", 9, nested)
                .tensor("z.weight", {256, 1, 1}, 16, std::string(66, 'z'))
                .bytes());
  writeFile(folder / "m-00002-of-00002.gguf",
            GgufWriter()
                .part(1, 2, 3)
                .tensor("fork.weight", {32, 2}, 77, std::string(64, 'f'))
                .tensor("a.weight", {32, 32}, 0, ones(1024))
                .bytes());
  roundTrip(openModel(folder / "m-00002-of-00002.gguf"), {parseChoice("f16")});
  std::string halves;
  for (int i = 0; i < 1024; ++i) halves += bytesOf<std::uint16_t>(0x3C00);
  EXPECT_TRUE(readFile(folder / "out.gguf") ==
              GgufWriter()
                  .key("odd", 8, oddText)
                  .key("general.file_type", 4, u32(1))
                  .key("nested", 9, nested)
                  .key("general.quantization_version", 4, u32(2))
                  .tensor("z.weight", {256, 1, 1}, 16, std::string(66, 'z'))
                  .tensor("fork.weight", {32, 2}, 77, std::string(64, 'f'))
                  .tensor("a.weight", {32, 32}, 1, halves)
                  .bytes());
}

TEST_F(GgufFromGguf, LeavesAloneWhatLlamaQuantizeDoes) {
  const std::vector<std::string> spared = {"blk.0.ffn_gate_inp.weight", "position_embd.weight",
                                           "blk.0.ssm_conv1d.weight", "blk.0.time_mix_w1.weight",
                                           "blk.0.ssm_a"};
  GgufWriter writer;
  for (const std::string& name : spared) writer.tensor(name, {32, 32}, 0, ones(1024));
  writer.tensor("row.weight", {32, 1}, 0, ones(32)).tensor("small.weight", {32, 2}, 0, ones(64));
  writeFile(folder / "m.gguf", writer.bytes());
  const auto gguf =
      roundTrip(openModel(folder / "m.gguf"), {.rules = {{"*", parseChoice("q8_0")}}});
  for (const std::string& name : spared) EXPECT_EQ(typeOf(*gguf, name), "float32") << name;
  EXPECT_EQ(typeOf(*gguf, "row.weight"), "float32");
  EXPECT_EQ(typeOf(*gguf, "small.weight"), "Q8_0");
}

TEST_F(GgufFromGguf, KeepsWhatNewerArchitecturesNeed) {
  const auto typeIn = [&](const std::string& architecture, const std::string& name) {
    writeFile(folder / "m.gguf", GgufWriter()
                                     .key("general.architecture", 8, text(architecture))
                                     .tensor(name, {32, 32}, 0, ones(1024))
                                     .bytes());
    return typeOf(*roundTrip(openModel(folder / "m.gguf"), {.rules = {{"*", parseChoice("q8_0")}}}),
                  name);
  };
  for (const char* name : {"blk.0.indexer.q_proj.weight", "blk.0.engram_gate.weight",
                           "v.blk.0.conv2d_spatial.weight", "a.rvq.codebook.0.weight"}) {
    EXPECT_EQ(typeIn("llama", name), "float32") << name;
  }
  for (const auto& [architecture, name] : {std::pair("kimi-k31", "blk.0.indexer.attn_k.weight"),
                                           {"glm5-next", "blk.0.attn_k_b.weight"},
                                           {"zaya1", "blk.0.ffn_router_down.weight"},
                                           {"inkling2_loop", "blk.0.attn_k_conv.weight"},
                                           {"metis16", "cont_gate.weight"}}) {
    EXPECT_EQ(typeIn(architecture, name), "float32") << name;
    EXPECT_EQ(typeIn("deepseek2", name), "Q8_0") << name;
  }
}

TEST_F(GgufFromGguf, Iq4XsRaisesAFusedMatrixWhoseHeadsAreGrouped) {
  const auto typeWith = [&](std::uint32_t keyHeads) {
    writeFile(folder / "m.gguf", GgufWriter()
                                     .key("general.architecture", 8, text("phi3"))
                                     .key("phi3.attention.head_count", 4, u32(8))
                                     .key("phi3.attention.head_count_kv", 4, u32(keyHeads))
                                     .tensor("blk.0.attn_qkv.weight", {256, 4}, 0, ones(1024))
                                     .bytes());
    const auto model = openModel(folder / "m.gguf");
    return typeOf(*roundTrip(model, presetRecipe("IQ4_XS", *model)), "blk.0.attn_qkv.weight");
  };
  EXPECT_EQ(typeWith(2), "Q5_K");
  EXPECT_EQ(typeWith(4), "IQ4_XS");
}

TEST_F(GgufFromGguf, SparesTheHeadsColumnsThatTheFinalNormAmplifies) {
  constexpr std::size_t kRows = 32;
  constexpr std::size_t kColumns = 256;
  constexpr std::size_t kLoud = 100;
  std::string weights;
  for (std::size_t i = 0; i < kRows * kColumns; ++i) {
    weights += bytesOf(std::sin(static_cast<float>(i * i)));
  }
  const auto errorInLoudColumn = [&](float gain, const char* scheme,
                                     const char* norm = "output_norm.weight") {
    const std::string gains = ones(kLoud) + bytesOf(gain) + ones(kColumns - kLoud - 1);
    writeFile(folder / "m.gguf", GgufWriter()
                                     .tensor("token_embd.weight", {kColumns, kRows}, 0, weights)
                                     .tensor(norm, {kColumns}, 0, gains)
                                     .bytes());
    const auto source = openModel(folder / "m.gguf");
    const auto before = readWhole<float>(*source, "token_embd.weight");
    const auto after =
        readWhole<float>(*roundTrip(source, {parseChoice(scheme)}), "token_embd.weight");
    double error = 0;
    for (std::size_t i = kLoud; i < after.size(); i += kColumns) {
      error += std::pow(after[i] - before[i], 2);
    }
    return error;
  };
  const double even = errorInLoudColumn(20, "q6_k", "blk.0.attn_norm.weight");
  EXPECT_LT(errorInLoudColumn(20, "q6_k"), even / 4);
  EXPECT_EQ(errorInLoudColumn(NAN, "q6_k"), even);
  EXPECT_EQ(errorInLoudColumn(20, "q8_0"), errorInLoudColumn(1, "q8_0"));
}

/// The width of the type that a preset asks for one module in each layer.
std::string widthsOf(const Recipe& recipe, const std::string& module, int layers) {
  std::string widths;
  for (int layer = 0; layer < layers; ++layer) {
    const auto* rule = recipe.ruleFor("model.layers." + std::to_string(layer) + module + ".weight");
    widths += std::to_string((rule ? rule->scheme : recipe.defaultScheme).value().type->bits);
  }
  return widths;
}

TEST_F(GgufPresets, RaiseTheLayersThatLlamaQuantizeDoes) {
  const auto model = DecoderFolder::llama(16).save(folder.path());
  const std::string expected[][3] = {{"Q3_K_M", "5544444444444444", "5444444444444444"},
                                     {"iq4_xs", "4444444444444444", "5544444444444444"},
                                     {"Q4_K_S", "5555444444444444", "5544444444444444"},
                                     {"Q4_K_M", "6644644644644666", "6644644644644666"},
                                     {"Q5_K_M", "6655655655655666", "6655655655655666"},
                                     {"Q4_K", "6644644644644666", "6644644644644666"},
                                     {"IQ1_S", "2222222222222222", "2211111111111111"},
                                     {"IQ2_M", "3333333333333333", "3322222222222222"},
                                     {"IQ3_XXS", "3333333333333333", "4433333333333333"},
                                     {"Q2_K_S", "2222222222222222", "4422222222222222"},
                                     {"Q3_K_L", "5555555555555555", "5555555555555555"},
                                     {"Q6_K", "6666666666666666", "6666666666666666"}};
  for (const auto& [name, values, downs] : expected) {
    const Recipe recipe = presetRecipe(name, *model);
    EXPECT_EQ(widthsOf(recipe, ".self_attn.v_proj", 16), values) << name;
    EXPECT_EQ(widthsOf(recipe, ".mlp.down_proj", 16), downs) << name;
  }
  EXPECT_THROW(presetRecipe("Q9_K", *model), SchemeError);
}

TEST_F(GgufPresets, AreLabelledInTheFile) {
  DecoderFolder llama = DecoderFolder::llama(2);
  llama.config["vocab_size"] = "16";
  llama.shapes["model.embed_tokens.weight"] = {16, 64};
  const auto model = llama.save(folder.path());
  const auto labelOf = [&](const Recipe& recipe) {
    return roundTrip(model, recipe)->catalogue().metadata.at("general.file_type");
  };
  std::vector<std::string> labels;
  for (const char* name : {"IQ2_XS", "IQ2_S", "IQ2_M", "TQ1_0", "Q3_K_S", "Q3_K_M", "Q3_K_L",
                           "IQ4_XS", "Q4_K_S", "Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0", "F16"}) {
    labels.push_back(labelOf(presetRecipe(name, *model)));
  }
  EXPECT_THAT(labels, ElementsAre("20", "28", "29", "36", "11", "12", "13", "30", "14", "15", "17",
                                  "18", "7", "1"));
  EXPECT_EQ(labelOf({parseChoice("q4_0")}), "2");
  EXPECT_EQ(labelOf({parseChoice("f16")}), "1");
  EXPECT_EQ(labelOf({}), "32");
}

TEST_F(GgufPresets, FitAnyModelWithNoIdleRule) {
  const std::vector<float> zeros(1024);
  std::vector<MemoryTensor> tensors;
  for (const char* name : {"wte.weight", "lm_head.weight", "wpe.weight", "a[1].0.v_proj.weight",
                           "h.0.mlp.gate.weight", "dense/kernel"}) {
    tensors.push_back(memoryTensor(name, DataType::F32, {4, 256}, zeros));
  }
  const auto model = makeMemoryModel(tensors);
  std::vector<std::string> types;
  for (const Assignment& assignment : assignSchemes(*model, presetRecipe("Q4_K_S", *model))) {
    types.push_back(assignment.scheme ? assignment.scheme->type->name : "keep");
  }
  EXPECT_THAT(types, ElementsAre("q5_k", "q4_k", "keep", "q6_k", "keep", "q4_k"));

  const auto sample = openSampleModel();
  for (const auto name : presetNames()) {
    const Recipe recipe = presetRecipe(name, *sample);
    for (const Recipe::Rule& rule : recipe.rules) {
      EXPECT_TRUE(std::ranges::any_of(sample->tensors(), [&](const TensorInfo& tensor) {
        return recipe.ruleFor(tensor.name) == &rule;
      })) << rule.match;
    }
  }
}

}  // namespace
}  // namespace quantscope::test
