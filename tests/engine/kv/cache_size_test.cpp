#include "engine/kv/cache_size.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "engine/errors.h"
#include "tests/engine/model/memory_model.h"
#include "tests/support/files.h"

namespace quantscope {
namespace {

constexpr std::int64_t kMiB = 1 << 20;

KvShape shapeOf(std::string_view config) {
  const test::TemporaryFolder folder;
  test::writeFile(folder / "config.json", config);
  return kvShapeOfConfig(folder / "config.json");
}

std::int64_t bytesOf(const KvShape& shape, std::string_view context, const char* type = "f16") {
  return kvCacheBytes(shape, parseContext(context), kvTypeNamed(type));
}

TEST(KvCacheSize, CountsSharedHeadsInEachType) {
  const KvShape shape = shapeOf(R"({"hidden_size": 576, "num_attention_heads": 9, "head_dim": null,
      "num_hidden_layers": 30, "num_key_value_heads": 3, "max_position_embeddings": 8192})");
  EXPECT_EQ(shape.text(), "30 layers × 3 heads of 64");
  EXPECT_EQ(shape.trainedContext, 8192);
  EXPECT_TRUE(shape.notes.empty());
  EXPECT_EQ(bytesOf(shape, "8k"), 180 * kMiB);
  EXPECT_EQ(bytesOf(shape, "8k", "FP8"), 90 * kMiB);
  EXPECT_EQ(bytesOf(shape, "8k", "q8_0"), 90 * kMiB / 32 * 34);
}

TEST(KvCacheSize, KnowsWhatEachFamilyCallsItsFigures) {
  for (const auto& [config, text] : std::vector<std::pair<const char*, const char*>>{
           {R"({"n_layer": 12, "n_head": 12, "n_embd": 768})", "12 layers × 12 heads of 64"},
           {R"({"num_hidden_layers": 28, "num_attention_heads": 16, "num_key_value_heads": 8,
                "hidden_size": 1024, "head_dim": 128})",
            "28 layers × 8 heads of 128"},
           {R"({"model_type": "llava", "text_config": {"model_type": "llama"}})",
            "32 layers × 32 heads of 128"},
           {R"({"model_type": "falcon", "num_hidden_layers": 32, "num_attention_heads": 71,
                "num_kv_heads": 71, "hidden_size": 4544})",
            "32 layers × 1 head of 64"},
           {R"({"num_hidden_layers": 61, "num_attention_heads": 128, "kv_lora_rank": 512,
                "qk_rope_head_dim": 64})",
            "61 layers × a latent vector of 576"},
           {R"({"num_hidden_layers": 3, "num_attention_heads": 2, "hidden_size": 64,
                "layer_types": ["linear_attention", "conv", "full_attention"]})",
            "1 layer × 2 heads of 32"}}) {
    EXPECT_EQ(shapeOf(config).text(), text);
  }
}

TEST(KvCacheSize, CountsEachLayerOfAMixedModelByItsKind) {
  const std::string heads = R"("num_hidden_layers": 6, "num_attention_heads": 1, "head_dim": 256})";
  EXPECT_EQ(bytesOf(shapeOf(R"({"attn_layer_indices": [1, 4], )" + heads), "4k"), 8 * kMiB);
  EXPECT_EQ(bytesOf(shapeOf(R"({"block_types": ["recurrent", "recurrent", "attention"],
      "attention_window_size": 1024, )" +
                            heads),
                    "4k"),
            2 * kMiB);
  EXPECT_EQ(bytesOf(shapeOf(R"({"model_type": "gemma4_text", "num_hidden_layers": 2,
      "num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 256, "sliding_window": 1024,
      "layer_types": ["sliding_attention", "full_attention"]})"),
                    "4k"),
            9 * kMiB);
}

TEST(KvCacheSize, StopsGrowingAtASlidingWindow) {
  const KvShape gemma = shapeOf(R"({"text_config": {"model_type": "gemma3_text",
      "hidden_size": 2560, "num_hidden_layers": 34, "sliding_window": 1024}})");
  EXPECT_EQ(bytesOf(gemma, "512"), 34 * (2 * kMiB));
  EXPECT_EQ(bytesOf(gemma, "32k"), (29 * 4 + 5 * 128) * kMiB);
  ASSERT_EQ(gemma.notes.size(), 1U);
  EXPECT_TRUE(gemma.notes[0].starts_with("29 of 34 layers"));

  const KvShape unused = shapeOf(R"({"num_hidden_layers": 1, "num_attention_heads": 4,
      "hidden_size": 256, "sliding_window": 1024, "use_sliding_window": false})");
  EXPECT_EQ(bytesOf(unused, "32k"), 32 * kMiB);
}

TEST(KvCacheSize, ReadsGgufMetadataWithHeadsByLayer) {
  const auto model = makeMemoryModel({}, {{"general.architecture", "lfm2"},
                                          {"lfm2.block_count", "3"},
                                          {"lfm2.context_length", "4096"},
                                          {"lfm2.embedding_length", "1024"},
                                          {"lfm2.attention.head_count", "16"},
                                          {"lfm2.attention.head_count_kv", "[0, 8, 4]"},
                                          {"lfm2.attention.value_length", "32"}});
  const KvShape shape = kvShapeOf(*model);
  EXPECT_EQ(shape.layers, (std::vector<KvLayer>{{8, 64, 32}, {4, 64, 32}}));
  EXPECT_EQ(shape.trainedContext, 4096);
  EXPECT_EQ(bytesOf(shape, "1"), 12 * 96 * 2);
}

KvShape shapeOfGguf(const std::string& architecture,
                    const std::map<std::string, std::string>& figures) {
  std::map<std::string, std::string> metadata{{"general.architecture", architecture}};
  for (const auto& [key, value] : figures)
    metadata[fmt::format("{}.{}", architecture, key)] = value;
  return kvShapeOf(*makeMemoryModel({}, metadata));
}

/// A JSON list of `count` times `items`.
std::string repeated(const std::string& items, int count) {
  return fmt::format("[{}]", fmt::join(std::vector(count, items), ", "));
}

TEST(KvCacheSize, GivesGemma4sSlidingLayersTheirOwnHeads) {
  const KvShape shape = shapeOfGguf(
      "gemma4",
      {{"block_count", "30"},
       {"attention.head_count", "16"},
       {"attention.head_count_kv", repeated("8, 8, 8, 8, 8, 2", 5)},
       {"attention.sliding_window_pattern", repeated("true, true, true, true, true, false", 5)},
       {"attention.sliding_window", "1024"},
       {"attention.shared_kv_layers", "0"},
       {"attention.key_length", "512"},
       {"attention.value_length", "512"},
       {"attention.key_length_swa", "256"},
       {"attention.value_length_swa", "256"}});
  EXPECT_EQ(bytesOf(shape, "8k"), 360 * kMiB);

  EXPECT_EQ(shapeOf(R"({"model_type": "gemma4_text", "num_hidden_layers": 2, "sliding_window": 512,
      "num_attention_heads": 8, "num_key_value_heads": 4,
      "layer_types": ["sliding_attention", "full_attention"],
      "per_layer_config": {"01": {"head_dim": 384, "num_key_value_heads": 1}}})")
                .layers,
            (std::vector<KvLayer>{{4, 256, 256, 512}, {1, 384, 384}}));
}

TEST(KvCacheSize, CountsOnlyTheAttentionLayersOfAHybrid) {
  EXPECT_EQ(bytesOf(kvShapeOfConfig(test::dataPath("cases/kv_lfm2/config.json")), "128k"),
            1024 * kMiB);
  EXPECT_EQ(bytesOf(shapeOf(R"({"model_type": "lfm2", "hidden_size": 2048, "conv_L_cache": 3,
      "num_hidden_layers": 16, "num_attention_heads": 32, "num_key_value_heads": 8,
      "full_attn_idxs": [2, 5, 8, 10, 12, 14]})"),
                    "128k"),
            1536 * kMiB);
  EXPECT_EQ(bytesOf(shapeOf(R"({"model_type": "kimi_linear", "num_hidden_layers": 27,
      "num_attention_heads": 32, "kv_lora_rank": 512, "qk_rope_head_dim": 64, "linear_attn_config":
      {"full_attn_layers": [4, 8, 12, 16, 20, 24, 27], "head_dim": 128, "num_heads": 32}})"),
                    "128k"),
            1008 * kMiB);

  const std::string nemotron = R"({"model_type": "nemotron_h", "num_attention_heads": 32,
      "num_key_value_heads": 8, "head_dim": 128, "mamba_num_heads": 128, )";
  for (const char* layers :
       {R"("layers_block_type": ["linear_attention", "moe", "full_attention", "mlp"]})",
        R"("layers_block_type": ["mamba", "moe", "attention", "mlp"]})",
        R"("num_hidden_layers": 4, "hybrid_override_pattern": "ME*-"})"}) {
    EXPECT_EQ(shapeOf(nemotron + layers).text(), "1 layer × 8 heads of 128") << layers;
  }
}

TEST(KvCacheSize, StopsGrowingAtAChunk) {
  constexpr std::int64_t kScout = (12 * 512 + 36 * 32) * kMiB;
  EXPECT_EQ(bytesOf(shapeOf(R"({"text_config": {"model_type": "llama4_text", "no_rope_layers": [],
      "num_hidden_layers": 48, "num_attention_heads": 40, "num_key_value_heads": 8,
      "attention_chunk_size": 8192}})"),
                    "128k"),
            kScout);
  std::map<std::string, std::string> figures{{"block_count", "48"},
                                             {"embedding_length", "5120"},
                                             {"attention.head_count", "40"},
                                             {"attention.head_count_kv", "8"}};
  EXPECT_EQ(bytesOf(shapeOfGguf("llama4", figures), "128k"), kScout);
  figures["attention.sliding_window"] = "0";
  EXPECT_EQ(bytesOf(shapeOfGguf("llama4", figures), "128k"), 48 * (512 * kMiB));
}

TEST(KvCacheSize, CountsCompressedEntriesAndIndexerKeys) {
  const std::string ratios = repeated("4, 128", 20).substr(1);
  const KvShape v4 = shapeOf(R"({"model_type": "deepseek_v4", "num_hidden_layers": 42,
      "num_attention_heads": 64, "num_key_value_heads": 1, "head_dim": 512, "index_head_dim": 128,
      "index_topk": 512, "sliding_window": 128, "compress_ratios": [0, 0, )" +
                             ratios + "}");
  // Windows of 128 KiB, 32k entries of 512 + 128 values, and 1k entries of 512.
  EXPECT_EQ(bytesOf(v4, "128k"), 42 * kMiB / 8 + 20 * (40 * kMiB) + 20 * kMiB);
  EXPECT_EQ(kvBytesPerToken(v4, kvTypeNamed("f16")), 42 * 1024 + 20 * 320 + 20 * 8);

  EXPECT_EQ(bytesOf(shapeOf(R"({"model_type": "deepseek_v32", "num_hidden_layers": 61,
      "num_attention_heads": 128, "kv_lora_rank": 512, "qk_rope_head_dim": 64,
      "index_head_dim": 128, "index_topk": 2048})"),
                    "1"),
            61 * (576 + 128) * 2);
}

TEST(KvCacheSize, RefusesWhatItWouldHaveToGuess) {
  const std::string plain = R"({"num_hidden_layers": 2, "num_attention_heads": 2, "head_dim": 8, )";
  for (const auto& [rest, cause] : std::vector<std::pair<const char*, const char*>>{
           {R"("layer_types": ["full_attention", "novel_attention"]})", "kind 'novel_attention'"},
           {R"("layer_types": ["full_attention", "sliding_attention"]})", "but no window"},
           {R"("sliding_window": 512})", "does not say which layers"},
           {R"("sliding_window": 512, "sliding_window_pattern": 2})", "does not say which layers"},
           {R"("mamba_d_state": 16})", "'mamba_d_state'"},
           {R"("model_type": "mamba2", "state_size": 128})", "'state_size'"},
           {R"("hybrid_override_pattern": "*X"})", "no known letter for layer 1"},
           {R"("use_cla": true})", "'use_cla'"},
           {R"("n_recurrent_loops": 2})", "'n_recurrent_loops'"},
           {R"("model_type": "deepseek_v4", "compress_ratios": [0, 16]})", "unknown ratio 16"}}) {
    try {
      shapeOf(plain + rest);
      ADD_FAILURE() << rest;
    } catch (const FileError& error) {
      const std::string message = error.what();
      EXPECT_NE(message.find(cause), std::string::npos) << message;
      EXPECT_TRUE(message.ends_with("the size of a KV cache is not known")) << message;
    }
  }
  EXPECT_THROW(shapeOfGguf("novel", {{"block_count", "2"},
                                     {"attention.head_count", "2"},
                                     {"embedding_length", "64"},
                                     {"ssm.state_size", "16"}}),
               FileError);
}

TEST(KvCacheSize, SaysWhyThereIsNone) {
  for (const auto& [config, cause] : std::vector<std::pair<const char*, const char*>>{
           {"[]", "is not a JSON object"},
           {R"({"architecture": "resnet18"})", "does not give the number of layers"},
           {R"({"model_type": "roberta", "num_hidden_layers": 12})", "an encoder"},
           {R"({"n_layer": -1})", "its n_layer is '-1'"},
           {R"({"n_layer": 100000})", "more layers than the limit"},
           {R"({"n_layer": 2, "n_head": 0})", "without attention"},
           {R"({"n_layer": 2, "n_head": [1], "n_embd": 8})", "no entry for layer 1"}}) {
    try {
      shapeOf(config);
      ADD_FAILURE() << config;
    } catch (const FileError& error) {
      const std::string message = error.what();
      EXPECT_NE(message.find("config.json: "), std::string::npos) << message;
      EXPECT_NE(message.find(cause), std::string::npos) << message;
    }
  }
  EXPECT_THROW(kvShapeOf(*makeMemoryModel({})), FileError);
  EXPECT_THROW(kvTypeNamed("int3"), std::invalid_argument);
  EXPECT_THROW(bytesOf({.layers = {{1 << 28, 1 << 28, 1 << 28}}}, "1M"), std::invalid_argument);
}

TEST(KvCacheSize, ReadsContextLengths) {
  EXPECT_EQ(parseContext("4096"), 4096);
  EXPECT_EQ(parseContext("32K"), 32768);
  EXPECT_EQ(parseContext("1.5k"), 1536);
  EXPECT_EQ(parseContext("1M"), 1 << 20);
  for (const char* text : {"", "k", "0", "-4", "1.5", "32kb", "nan", "inf", "1e3", "2000M"}) {
    EXPECT_THROW(parseContext(text), std::invalid_argument) << text;
  }
  EXPECT_EQ(formatContext(32768), "32k");
  EXPECT_EQ(formatContext(1000), "1000");
}

}  // namespace
}  // namespace quantscope
