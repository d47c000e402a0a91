// `./run interop gguf_architectures` runs each architecture in llama.cpp itself.

#include <fmt/core.h>

#include <cmath>

#include "engine/compare/pairing.h"
#include "engine/model/load_weights.h"
#include "engine/model/stored_values.h"
#include "engine/runner/network_weights.h"
#include "engine/session/open_model.h"
#include "engine/targets/prepare.h"
#include "tests/engine/targets/gguf/decoder_folder.h"

namespace quantscope::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

/// Weights that differ from tensor to tensor, in F32.
class GgufArchitectures : public GgufExport {
 protected:
  /// A Llama without its feed-forward layers, under another model_type.
  static DecoderFolder attentionOf(const std::string& modelType, const Members& settings) {
    DecoderFolder decoder = DecoderFolder::llama();
    std::erase_if(decoder.shapes, [](const auto& one) { return one.first.find("mlp") != npos; });
    decoder.config["model_type"] = '"' + modelType + '"';
    decoder.config["max_position_embeddings"] = "2048";
    for (const auto& [key, value] : settings) decoder.config[key] = value;
    return decoder;
  }

  static void addToLayer(DecoderFolder& decoder, const Shapes& shapes) {
    for (const auto& [name, shape] : shapes) decoder.shapes[kLayer + name] = shape;
  }

  static DecoderFolder mixtral() {
    DecoderFolder decoder = attentionOf(
        "mixtral",
        {{"num_local_experts", "11"}, {"num_experts_per_tok", "2"}, {"intermediate_size", "32"}});
    addToLayer(decoder, {{"block_sparse_moe.gate.weight", {11, 64}}});
    for (int expert = 0; expert < 11; ++expert) {
      addToLayer(decoder, {{expertName(expert, 1), {32, 64}},
                           {expertName(expert, 2), {64, 32}},
                           {expertName(expert, 3), {32, 64}}});
    }
    return decoder;
  }

  static std::string expertName(int expert, int matrix) {
    return fmt::format("block_sparse_moe.experts.{}.w{}.weight", expert, matrix);
  }

  /// Two heads, each with 32 rows of keys and 64 of values over a latent vector of 256.
  static DecoderFolder deepSeek() {
    DecoderFolder decoder = attentionOf("deepseek_v3", {{"num_attention_heads", "2"},
                                                        {"num_key_value_heads", "2"},
                                                        {"q_lora_rank", "null"},
                                                        {"kv_lora_rank", "256"},
                                                        {"qk_rope_head_dim", "16"},
                                                        {"qk_nope_head_dim", "32"},
                                                        {"v_head_dim", "64"},
                                                        {"n_routed_experts", "2"},
                                                        {"n_shared_experts", "1"},
                                                        {"num_experts_per_tok", "1"},
                                                        {"moe_intermediate_size", "32"}});
    std::erase_if(decoder.shapes,
                  [](const auto& one) { return one.first.find("self_attn") != npos; });
    addToLayer(decoder, kFeedForward);
    addToLayer(decoder, {{"self_attn.q_proj.weight", {96, 64}},
                         {"self_attn.kv_a_proj_with_mqa.weight", {272, 64}},
                         {"self_attn.kv_a_layernorm.weight", {256}},
                         {"self_attn.kv_b_proj.weight", {192, 256}},
                         {"self_attn.o_proj.weight", {64, 128}}});
    return decoder;
  }

  static DecoderFolder gemma2() {
    DecoderFolder decoder =
        attentionOf("gemma2", {{"head_dim", "16"}, {"query_pre_attn_scalar", "16"}});
    addToLayer(decoder, kFeedForward);
    addToLayer(decoder, {{"pre_feedforward_layernorm.weight", {64}},
                         {"post_feedforward_layernorm.weight", {64}}});
    return decoder;
  }

  /// With one layer of linear attention, of 2 key heads and 4 value heads of 16.
  static DecoderFolder qwen35() {
    DecoderFolder decoder = attentionOf("qwen3_5_text", {{"head_dim", "16"},
                                                         {"linear_conv_kernel_dim", "4"},
                                                         {"linear_key_head_dim", "16"},
                                                         {"linear_value_head_dim", "16"},
                                                         {"linear_num_key_heads", "2"},
                                                         {"linear_num_value_heads", "4"}});
    std::erase_if(decoder.shapes, [](const auto& one) { return one.first.find("self_") != npos; });
    addToLayer(decoder, kFeedForward);
    addToLayer(decoder, {{"linear_attn.in_proj_qkv.weight", {128, 64}},
                         {"linear_attn.in_proj_z.weight", {64, 64}},
                         {"linear_attn.in_proj_a.weight", {4, 64}},
                         {"linear_attn.in_proj_b.weight", {4, 64}},
                         {"linear_attn.conv1d.weight", {128, 1, 4}},
                         {"linear_attn.dt_bias", {4}},
                         {"linear_attn.A_log", {4}},
                         {"linear_attn.norm.weight", {16}},
                         {"linear_attn.out_proj.weight", {64, 64}}});
    return decoder;
  }

  ModelPointer save(DecoderFolder decoder) {
    std::vector<MemoryTensor> tensors;
    float angle = 0;
    for (const auto& [name, shape] : decoder.shapes) {
      std::vector<float> values(TensorInfo{.shape = shape}.elements());
      for (float& value : values) value = std::sin(++angle);
      tensors.push_back(memoryTensor(name, DataType::F32, shape, values));
    }
    decoder.type = DataType::F32;
    return decoder.save(folder.path(), tensors);
  }

  ModelPointer exported(const ModelPointer& model, const Recipe& recipe = {}) {
    const auto path = folder / "out.gguf";
    const ExportPlan plan = exportModel(quantizer, model, recipe, {path, "", true}, task);
    EXPECT_EQ(plan.fileBytes, std::filesystem::file_size(path));
    return openModel(path);
  }

  static std::vector<float> weightsOf(const Model& model, const std::string& name,
                                      std::optional<Range> part = {}) {
    const std::size_t tensor = model.find(name).value();
    return floatsOf(model, tensor, part.value_or(Range{0, model.tensors()[tensor].elements()}));
  }

  static auto within(float error, const std::vector<float>& values) {
    return testing::Pointwise(testing::FloatNear(error), values);
  }

  static constexpr std::size_t npos = std::string::npos;
  static inline const std::string kLayer = "model.layers.0.";
  static inline const Shapes kFeedForward = {{"mlp.gate_proj.weight", {256, 64}},
                                             {"mlp.up_proj.weight", {256, 64}},
                                             {"mlp.down_proj.weight", {64, 256}}};
  static constexpr float kQ8Error = 0.005F;
  const Recipe q8{parseChoice("q8_0")};
};

TEST_F(GgufArchitectures, StacksSingleExpertsInTheirOrderAndGivesThemOneType) {
  const auto model = save(mixtral());
  Recipe recipe{parseChoice("q4_0")};
  recipe.rules.push_back({kLayer + expertName(3, 2), parseChoice("q8_0")});
  const auto gguf = exported(model, recipe);
  const std::string stack = "blk.0.ffn_down_exps.weight";
  EXPECT_EQ(gguf->tensors()[gguf->find(stack).value()].typeName, "Q8_0");
  for (const int expert : {0, 2, 10}) {
    const std::int64_t first = std::int64_t{2048} * expert;
    EXPECT_THAT(weightsOf(*gguf, stack, Range{first, first + 2048}),
                within(kQ8Error, weightsOf(*model, kLayer + expertName(expert, 2))));
  }
}

TEST_F(GgufArchitectures, QuantizesDeepSeeksLatentKeysAndValuesEachAlongItsOwnInputs) {
  const auto model = save(deepSeek());
  const std::string name = kLayer + "self_attn.kv_b_proj.weight";
  const std::vector<float> both = weightsOf(*model, name);
  const auto small = exported(model, {parseChoice("q4_k")});
  EXPECT_EQ(small->tensors()[small->find("blk.0.attn_k_b.weight").value()].typeName, "Q5_0");
  EXPECT_EQ(small->tensors()[small->find("blk.0.attn_v_b.weight").value()].typeName, "Q4_K");

  const auto gguf = exported(model, q8);
  const std::ptrdiff_t secondHead = std::ptrdiff_t{96} * 256;
  EXPECT_NEAR(weightsOf(*gguf, "blk.0.attn_k_b.weight").at((256 + 7) * 32 + 5),
              both.at(secondHead + 1280 + 7), kQ8Error);
  EXPECT_THAT(weightsOf(*gguf, "blk.0.attn_v_b.weight", Range{16'384, 32'768}),
              within(kQ8Error, {both.begin() + secondHead + 8192, both.end()}));

  const std::vector<NetworkTensor> network =
      networkTensorsOf(*prepare(model, {.target = "gguf"}, task));
  const auto joined = std::ranges::find(network, name, &NetworkTensor::name);
  ASSERT_NE(joined, network.end());
  EXPECT_THAT(joined->shape, testing::ElementsAre(192, 256));
  EXPECT_EQ(joined->parts.size(), 2U);
}

TEST_F(GgufArchitectures, NamesAnExpertThatIsMissing) {
  for (const auto& [expert, message] :
       {std::pair(4, "experts.5.w1.weight' does not follow"), std::pair(10, "lack expert 10")}) {
    DecoderFolder decoder = mixtral();
    decoder.shapes.erase(kLayer + expertName(expert, 1));
    EXPECT_THAT(refusalOf(decoder), HasSubstr(message));
  }
}

TEST_F(GgufArchitectures, SplitsFusedExperts) {
  DecoderFolder decoder = mixtral();
  std::erase_if(decoder.shapes, [](const auto& one) { return one.first.find("experts") != npos; });
  addToLayer(decoder,
             {{"mlp.experts.gate_up_proj", {11, 64, 64}}, {"mlp.experts.down_proj", {11, 64, 32}}});
  const auto model = save(decoder);
  const auto gguf = exported(model, q8);
  const std::string fused = kLayer + "mlp.experts.gate_up_proj";
  EXPECT_THAT(weightsOf(*gguf, "blk.0.ffn_gate_exps.weight", Range{2048, 4096}),
              within(kQ8Error, weightsOf(*model, fused, Range{4096, 6144})));
  EXPECT_THAT(weightsOf(*gguf, "blk.0.ffn_up_exps.weight", Range{2048, 4096}),
              within(kQ8Error, weightsOf(*model, fused, Range{6144, 8192})));
}

TEST_F(GgufArchitectures, AddsOneToGemmasNormsInTheFileAlone) {
  const auto model = save(gemma2());
  std::vector<float> gains = weightsOf(*model, "model.norm.weight");
  EXPECT_EQ(weightsOf(*prepare(model, {"gguf"}, task), "model.norm.weight"), gains);
  for (float& gain : gains) gain += 1;
  EXPECT_EQ(weightsOf(*exported(model), "output_norm.weight"), gains);
}

TEST_F(GgufArchitectures, ReordersQwensValueHeadsAndLetsTheRunnerUndoIt) {
  const auto model = save(qwen35());
  const auto gguf = exported(model, q8);
  const std::vector<float> logarithms = weightsOf(*model, kLayer + "linear_attn.A_log");
  EXPECT_THAT(weightsOf(*gguf, "blk.0.ssm_a"),
              within(1e-6F, {-std::exp(logarithms[0]), -std::exp(logarithms[2]),
                             -std::exp(logarithms[1]), -std::exp(logarithms[3])}));
  EXPECT_THAT(weightsOf(*gguf, "blk.0.attn_qkv.weight", Range{5120, 6144}),
              within(kQ8Error, weightsOf(*model, kLayer + "linear_attn.in_proj_qkv.weight",
                                         Range{6144, 7168})));
  const std::string output = kLayer + "linear_attn.out_proj.weight";
  EXPECT_THAT(weightsOf(*gguf, "blk.0.ssm_out.weight", Range{16, 32}),
              within(kQ8Error, weightsOf(*model, output, Range{32, 48})));

  const std::vector<NetworkTensor> network = networkTensorsOf(*prepare(model, {"gguf"}, task));
  EXPECT_EQ(std::ranges::find(network, output, &NetworkTensor::name)->preparedPositionOf(32), 16);
}

TEST_F(GgufArchitectures, ComparesAFolderWithItsGgufAsThatHoldsIt) {
  const auto model = save(qwen35());
  const Pairing pairing = pairTensors(model, exported(model), task);
  ASSERT_EQ(pairing.others.size(), model->tensors().size());
  for (std::size_t i = 0; i < pairing.others.size(); ++i) {
    const StoredTensor& original = pairing.originals.tensors[i];
    const Range all{0, original.info.elements()};
    EXPECT_EQ(floatsOf(original, all), floatsOf(pairing.others[i], all)) << original.info.name;
  }
}

TEST_F(GgufArchitectures, TakesTheTextModelOfAMultimodalFolderAndSaysSo) {
  DecoderFolder decoder = DecoderFolder::llama();
  decoder.config = {{"model_type", R"("llava")"}, {"text_config", objectOf(decoder.config)}};
  decoder.shapes["vision_tower.encoder.layers.0.self_attn.q_proj.weight"] = {64, 64};
  const auto prepared = prepare(save(decoder), {"gguf"}, task);
  EXPECT_EQ(prepared->tensors().size(), decoder.shapes.size() - 1);
  EXPECT_THAT(prepared->notices, Contains(HasSubstr("the text model alone")));
}

TEST_F(GgufArchitectures, EndsTheContextWhereMistralsWindowBegins) {
  DecoderFolder decoder = attentionOf("mistral", {{"sliding_window", "512"}});
  addToLayer(decoder, kFeedForward);
  EXPECT_EQ(metadataOf(decoder).at("llama.context_length"), "512");
}

TEST_F(GgufArchitectures, RefusesByNameWhatLlamaCppWouldComputeOtherwise) {
  const std::tuple<const char*, const char*, const char*> variants[] = {
      {"gemma2", "query_pre_attn_scalar", "144"},
      {"gemma2", "final_logit_softcapping", "null"},
      {"gemma3_text", "attn_logit_softcapping", "50"},
      {"qwen2_moe", "norm_topk_prob", "true"},
      {"qwen3_moe", "norm_topk_prob", "false"},
      {"smollm3", "no_rope_layers", "[0]"},
      {"gpt_oss", "swiglu_limit", "9"},
      {"deepseek_v3", "rope_interleave", "false"},
      {"phi3", "head_dim", "32"},
      {"bert", "position_embedding_type", R"("relative_key")"}};
  for (const auto& [modelType, setting, value] : variants) {
    EXPECT_THAT(refusalOf(attentionOf(modelType, {{setting, value}})),
                testing::AllOf(HasSubstr("cannot be converted"), HasSubstr(setting)));
  }
}

TEST_F(GgufArchitectures, WritesShardsIntoAFolder) {
  const auto model = save(mixtral());
  const auto whole = exported(model, q8);
  const ExportPlan plan =
      exportModel(quantizer, model, q8,
                  {.path = folder / "shards/", .format = "gguf", .shardBytes = 30'000}, task);
  EXPECT_GT(plan.files.size(), 3);
  const auto joined = openModel(folder / "shards" / plan.files.front().name);
  ASSERT_EQ(joined->tensors().size(), whole->tensors().size());
  for (const TensorInfo& tensor : whole->tensors()) {
    EXPECT_EQ(weightsOf(*joined, tensor.name), weightsOf(*whole, tensor.name));
  }
}

}  // namespace
}  // namespace quantscope::test
