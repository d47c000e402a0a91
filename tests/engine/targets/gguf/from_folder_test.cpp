// `./run interop` checks the same conversions in llama.cpp itself.

#include "engine/analysis/assignment.h"
#include "engine/session/open_model.h"
#include "engine/targets/prepare.h"
#include "tests/engine/targets/gguf/decoder_folder.h"

namespace quantscope::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Key;
using testing::Not;
using GgufFromFolder = GgufExport;

constexpr const char* kWorkaround = "convert_hf_to_gguf.py";

const TensorInfo& tensorOf(const PreparedModel& model, const std::string& name) {
  return model.tensors()[model.find(name).value()];
}

void expectKeys(Members metadata, const Members& expected) {
  for (const auto& [key, value] : expected) EXPECT_EQ(metadata[key], value) << key;
}

TEST_F(GgufFromFolder, DescribesALlama) {
  DecoderFolder llama = DecoderFolder::llama(2);
  llama.config["rope_theta"] = "500000";
  llama.config["rms_norm_eps"] = "1e-5";
  llama.shapes["model.layers.0.self_attn.rotary_emb.inv_freq"] = {8};
  const auto gguf = roundTrip(llama.save(folder.path()), {parseChoice("q4_k")});
  expectKeys(gguf->catalogue().metadata, {{"general.architecture", "llama"},
                                          {"general.quantization_version", "2"},
                                          {"llama.block_count", "2"},
                                          {"llama.context_length", "2048"},
                                          {"llama.embedding_length", "64"},
                                          {"llama.feed_forward_length", "256"},
                                          {"llama.attention.head_count", "4"},
                                          {"llama.attention.head_count_kv", "2"},
                                          {"llama.attention.layer_norm_rms_epsilon", "1e-05"},
                                          {"llama.rope.dimension_count", "16"},
                                          {"llama.rope.freq_base", "500000"}});
  EXPECT_EQ(gguf->tensors().size(), 20);
  EXPECT_EQ(tensorOf(*gguf, "blk.1.ffn_down.weight").typeName, "Q4_K");
  EXPECT_EQ(tensorOf(*gguf, "blk.1.ffn_up.weight").typeName, "Q5_0");
  EXPECT_EQ(tensorOf(*gguf, "blk.1.ffn_norm.weight").typeName, "float32");
  EXPECT_EQ(tensorOf(*gguf, "token_embd.weight").typeName, "bfloat16");
}

TEST_F(GgufFromFolder, FallsBackToASchemeThatSearchesToo) {
  const auto model = prepare(DecoderFolder::llama().save(folder.path()), {"gguf"}, task);
  const std::size_t up = model->find("model.layers.0.mlp.up_proj.weight").value();
  EXPECT_EQ(toString(assignInTarget(*model, up, parseChoice("q4_k")).scheme), "q5_0:search");
  EXPECT_EQ(toString(assignInTarget(*model, up, parseChoice("iq4_xs")).scheme), "iq4_nl");
}

TEST_F(GgufFromFolder, InterleavesTheHalvesOfLlamasHeads) {
  DecoderFolder llama = DecoderFolder::llama();
  llama.type = DataType::F32;
  llama.config["attention_bias"] = "true";
  for (const std::string part : {"q", "k", "v", "o"}) {
    const std::string module = "model.layers.0.self_attn." + part + "_proj.";
    llama.shapes[module + "bias"] = {llama.shapes[module + "weight"][0]};
  }
  const auto source = llama.save(folder.path());
  const auto gguf = roundTrip(source);
  constexpr std::size_t kSourceRow[] = {0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15};
  for (const auto& [from, to, columns] : {std::tuple("q_proj.weight", "attn_q.weight", 64U),
                                          std::tuple("k_proj.weight", "attn_k.weight", 64U),
                                          std::tuple("k_proj.bias", "attn_k.bias", 1U)}) {
    const auto before = readWhole<float>(*source, std::string("model.layers.0.self_attn.") + from);
    const auto after = readWhole<float>(*gguf, std::string("blk.0.") + to);
    for (std::size_t i = 0; i < after.size(); ++i) {
      const std::size_t row = i / columns / 16 * 16 + kSourceRow[i / columns % 16];
      ASSERT_EQ(after[i], before[row * columns + i % columns]) << to << i;
    }
  }
  EXPECT_EQ(readWhole(*gguf, "blk.0.attn_v.weight"),
            readWhole(*source, "model.layers.0.self_attn.v_proj.weight"));
}

TEST_F(GgufFromFolder, LeavesQwensRowsInPlace) {
  DecoderFolder qwen = DecoderFolder::llama();
  qwen.config["model_type"] = R"("qwen3")";
  qwen.config["head_dim"] = "16";
  EXPECT_THAT(refusalOf(qwen),
              HasSubstr("lack the tensor that llama.cpp calls 'blk.0.attn_k_norm"));
  qwen.shapes["model.layers.0.self_attn.q_norm.weight"] = {16};
  qwen.shapes["model.layers.0.self_attn.k_norm.weight"] = {16};
  const auto source = qwen.save(folder.path());
  EXPECT_EQ(readWhole(*roundTrip(source), "blk.0.attn_q.weight"),
            readWhole(*source, "model.layers.0.self_attn.q_proj.weight"));
}

TEST_F(GgufFromFolder, TransposesGpt2AndDropsItsMask) {
  const auto source = DecoderFolder::gpt2().save(folder.path());
  const auto prepared = prepare(source, {"gguf"}, task);
  EXPECT_FALSE(prepared->find("h.0.attn.bias"));
  EXPECT_EQ(tensorOf(*prepared, "h.0.attn.c_attn.weight").rearranged, "transposed");

  const auto before = readWhole<std::uint16_t>(*source, "h.0.attn.c_attn.weight");
  const auto after = readWhole<std::uint16_t>(*roundTrip(source), "blk.0.attn_qkv.weight");
  for (std::size_t i = 0; i < after.size(); ++i) ASSERT_EQ(after[i], before[i % 64 * 192 + i / 64]);

  const auto gguf = roundTrip(source, {.defaultScheme = parseChoice("q6_k"), .all = true});
  EXPECT_EQ(tensorOf(*gguf, "blk.0.ffn_down.weight").typeName, "Q6_K");
  for (const char* name : {"position_embd.weight", "blk.0.ffn_up.bias", "output_norm.weight"}) {
    EXPECT_EQ(tensorOf(*gguf, name).typeName, "float32") << name;
  }
}

TEST_F(GgufFromFolder, TakesAQuantizedFolderAsItWasBefore) {
  const auto expectCloseTo = [&](const DecoderFolder& decoder, const std::string& format,
                                 const std::string& scheme, const std::string& pattern) {
    SCOPED_TRACE(format + pattern);
    const TemporaryFolder own;
    const auto source = decoder.save(own.path());
    exportModel(quantizer, source, {.rules = {{pattern, parseChoice(scheme)}}},
                {own / "out", format}, task);
    const Recipe exact{.defaultScheme = parseChoice("f32")};
    exportModel(quantizer, source, exact, {own / "a.gguf"}, task);
    exportModel(quantizer, openModel(own / "out"), exact, {own / "b.gguf"}, task);
    const auto before = readWhole<float>(*openModel(own / "a.gguf"), "blk.0.attn_output.weight");
    const auto after = readWhole<float>(*openModel(own / "b.gguf"), "blk.0.attn_output.weight");
    ASSERT_EQ(after.size(), before.size());
    double signal = 0;
    double error = 0;
    for (std::size_t i = 0; i < before.size(); ++i) {
      signal += before[i] * before[i];
      error += (before[i] - after[i]) * (before[i] - after[i]);
    }
    EXPECT_LT(error, signal / 50);
  };
  expectCloseTo(DecoderFolder::gpt2(), "bitsandbytes", "nf4", "*.attn.c_proj.weight");
  expectCloseTo(DecoderFolder::gpt2(), "bitsandbytes", "nf4", "*.c_*.weight");
  expectCloseTo(DecoderFolder::llama(), "compressed-tensors", "fp8_e4m3", "*_proj.weight");
}

TEST_F(GgufFromFolder, WritesTiedWeightsOnce) {
  DecoderFolder llama = DecoderFolder::llama();
  llama.shapes["lm_head.weight"] = {8, 64};
  EXPECT_FALSE(roundTrip(llama.save(folder.path()))->find("output.weight"));

  std::string bytes = readFile(folder / "model.safetensors");
  std::uint64_t headerBytes = 0;
  bytes.copy(reinterpret_cast<char*>(&headerBytes), sizeof headerBytes);
  bytes[8 + headerBytes] = 1;  // The head comes first.
  writeFile(folder / "model.safetensors", bytes);
  EXPECT_TRUE(roundTrip(openModel(folder.path()))->find("output.weight"));

  llama.config["tie_word_embeddings"] = "false";
  EXPECT_TRUE(roundTrip(llama.save(folder.path()))->find("output.weight"));

  llama.config["tie_word_embeddings"] = "true";
  llama.shapes.erase("model.embed_tokens.weight");
  EXPECT_TRUE(roundTrip(llama.save(folder.path()))->find("token_embd.weight"));
}

TEST_F(GgufFromFolder, CarriesRopeScaling) {
  DecoderFolder llama = DecoderFolder::llama();
  llama.config["rope_scaling"] = R"({"type": "linear", "factor": 2})";
  expectKeys(metadataOf(llama),
             {{"llama.rope.scaling.type", "linear"}, {"llama.rope.scaling.factor", "2"}});

  llama.config["rope_scaling"] = "null";
  llama.config["rope_parameters"] = R"({"rope_type": "yarn", "factor": 4, "rope_theta": 100,
                                        "original_max_position_embeddings": 512})";
  expectKeys(metadataOf(llama), {{"llama.rope.scaling.type", "yarn"},
                                 {"llama.rope.freq_base", "100"},
                                 {"llama.rope.scaling.original_context_length", "512"},
                                 {"llama.rope.scaling.attn_factor", ""}});

  llama.config["rope_parameters"] = R"({"rope_type": "llama3", "factor": 8, "low_freq_factor": 1,
      "high_freq_factor": 4, "original_max_position_embeddings": 256})";
  // The fourth wave is 2π · 10000^(6/16) = 198.69 tokens long, so it is 9.61% unscaled.
  EXPECT_THAT(readWhole<float>(*roundTrip(llama.save(folder.path())), "rope_freqs.weight"),
              ElementsAre(1, 1, 1, FloatNear(4.782F, 1e-3F), 8, 8, 8, 8));
}

TEST_F(GgufFromFolder, WritesTheVocabulary) {
  DecoderFolder llama = DecoderFolder::llama();
  expectKeys(metadataOf(llama),
             {{"tokenizer.ggml.model", "gpt2"},
              {"tokenizer.ggml.tokens", "[a, b, ab, <s>, </s>, [PAD5], <tool>, [PAD7]]"},
              {"tokenizer.ggml.token_type", "[1, 1, 1, 3, 3, 5, 4, 5]"},
              {"tokenizer.ggml.merges", "[a b]"},
              {"tokenizer.ggml.eos_token_id", "4"},
              {"tokenizer.ggml.add_bos_token", "false"}});

  llama.bpe["merges"] = R"(["a b"])";
  llama.config["pad_token_id"] = "5";
  llama.tokenizer["post_processor"] = R"({"type": "Sequence", "processors": [{"type": "ByteLevel"},
      {"type": "TemplateProcessing",
       "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]}]})";
  llama.otherFiles["generation_config.json"] = R"({"eos_token_id": [4, 6], "top_k": 20})";
  expectKeys(metadataOf(llama), {{"tokenizer.ggml.merges", "[a b]"},
                                 {"tokenizer.ggml.bos_token_id", "3"},
                                 {"tokenizer.ggml.eot_token_id", "6"},
                                 {"tokenizer.ggml.padding_token_id", "5"},
                                 {"tokenizer.ggml.add_bos_token", "true"},
                                 {"tokenizer.ggml.add_eos_token", "false"},
                                 {"general.sampling.top_k", "20"}});
}

TEST_F(GgufFromFolder, TellsThePreTokenizerFromItsSteps) {
  DecoderFolder llama = DecoderFolder::llama();
  EXPECT_EQ(metadataOf(llama)["tokenizer.ggml.pre"], "gpt-2");
  const auto cutBy = [&](const std::string& step, const std::string& usesRegex) {
    llama.tokenizer["pre_tokenizer"] =
        R"({"type": "Sequence", "pretokenizers": [)" + step +
        R"(, {"type": "ByteLevel", "add_prefix_space": false, "use_regex": )" + usesRegex + "}]}";
    return llama;
  };
  const auto split = [](const std::string& digits) {
    return R"({"type": "Split", "behavior": "Isolated", "pattern": {"Regex": )"
           R"("(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N})" +
           digits + R"(| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"}})";
  };
  const std::string digits = R"({"type": "Digits", "individual_digits": true})";
  EXPECT_EQ(metadataOf(cutBy(digits, "true"))["tokenizer.ggml.pre"], "smollm");
  EXPECT_EQ(metadataOf(cutBy(split(""), "false"))["tokenizer.ggml.pre"], "qwen2");
  EXPECT_THAT(refusalOf(cutBy(split(""), "true")), HasSubstr("cuts text unlike"));
  EXPECT_THAT(refusalOf(cutBy(split("{1,2}"), "false")), HasSubstr("cuts text unlike"));
  llama.bpe["ignore_merges"] = "true";
  EXPECT_EQ(metadataOf(cutBy(split("{1,3}"), "false"))["tokenizer.ggml.pre"], "llama-bpe");
}

TEST_F(GgufFromFolder, FindsChatTemplates) {
  DecoderFolder llama = DecoderFolder::llama();
  EXPECT_THAT(metadataOf(llama), Not(Contains(Key("tokenizer.chat_template"))));
  llama.otherFiles["tokenizer_config.json"] = R"({"chat_template": "one"})";
  EXPECT_EQ(metadataOf(llama)["tokenizer.chat_template"], "one");
  llama.otherFiles["tokenizer_config.json"] = R"({"chat_template": [
      {"name": "default", "template": "two"}, {"name": "tool_use", "template": "three"}]})";
  expectKeys(metadataOf(llama), {{"tokenizer.chat_template", "two"},
                                 {"tokenizer.chat_template.tool_use", "three"},
                                 {"tokenizer.chat_templates", "[tool_use]"}});
  llama.otherFiles["chat_template.jinja"] = "four";
  EXPECT_EQ(metadataOf(llama)["tokenizer.chat_template"], "four");
}

struct Change {
  Members DecoderFolder::* part;
  std::string key;
  std::string value;
  std::string message;

  DecoderFolder applied() const {
    DecoderFolder llama = DecoderFolder::llama();
    (llama.*part)[key] = value;
    return llama;
  }
};

constexpr auto kConfig = &DecoderFolder::config;
constexpr auto kBpe = &DecoderFolder::bpe;
constexpr auto kTokenizer = &DecoderFolder::tokenizer;

TEST_F(GgufFromFolder, RefusesWhatItCannotConvertWithTheWayRound) {
  const Change changes[] = {
      {kConfig, "model_type", R"("gemma")", "config.json: cannot be converted"},
      {kConfig, "hidden_act", R"("relu")", "hidden_act is 'relu'"},
      {kConfig, "partial_rotary_factor", "0.5", "part of a head"},
      {kConfig, "rope_scaling", R"({"type": "longrope"})", "'longrope'"},
      {kConfig, "rope_scaling", R"({"type": "yarn", "factor": 2, "beta_fast": 8})", "beta_fast"},
      {kBpe, "type", R"("WordLevel")", "tokenizer.json: cannot be converted"},
      {kBpe, "byte_fallback", "true", "no such step as its 'ByteLevel'"},
      {kTokenizer, "normalizer", R"({"type": "Lowercase"})", "'Lowercase'"},
      {kTokenizer, "pre_tokenizer", R"({"type": "Metaspace"})", "not byte-level"},
      {kTokenizer, "pre_tokenizer", R"({"type": "ByteLevel"})", "leading space"},
      {kTokenizer, "post_processor", R"({"type": "RobertaProcessing"})", "'RobertaProcessing'"}};
  for (const Change& change : changes) {
    EXPECT_THAT(refusalOf(change.applied()),
                AllOf(HasSubstr(change.message), HasSubstr(kWorkaround)));
  }
  DecoderFolder llama = DecoderFolder::llama();
  llama.shapes["score.weight"] = {2, 64};
  EXPECT_THAT(refusalOf(llama), HasSubstr("no place for 'score.weight'"));
  EXPECT_THAT(fileErrorOf([&] { prepare(openSampleModel(), {"gguf"}, task); }),
              HasSubstr(kWorkaround));
}

TEST_F(GgufFromFolder, NamesWhatIsDamaged) {
  const Change changes[] = {
      {kConfig, "hidden_size", R"("64")", "whole number from 0 up for 'hidden_size'"},
      {kConfig, "num_attention_heads", "0", "has 0 for 'num_attention_heads'"},
      {kConfig, "num_key_value_heads", "3", "cannot work"},
      {kConfig, "num_hidden_layers", "2000000000", "more than the weights hold"},
      {kConfig, "num_hidden_layers", "2", "lack the tensor that llama.cpp calls 'blk.1."},
      {kConfig, "vocab_size", "2000000000", "has the shape [8, 64] instead of [2000000000, 64]"},
      {kConfig, "tie_word_embeddings", "false", "'output.weight'"},
      {kConfig, "rope_scaling", "7", "'rope_scaling' is not a JSON object"},
      {kBpe, "vocab", R"({"a": 8})", "the model has only 8 tokens"},
      {kBpe, "vocab", R"({"a": 0, "b": 0})", "twice"},
      {kBpe, "vocab", R"({"<s>": 0})", "twice"},
      {kBpe, "merges", R"([["a"]])", "not two tokens"}};
  for (const Change& change : changes) {
    EXPECT_THAT(refusalOf(change.applied()), HasSubstr(change.message));
  }
  const auto model = DecoderFolder::llama().save(folder.path());
  std::filesystem::remove(folder / "tokenizer.json");
  EXPECT_THAT(fileErrorOf([&] { prepare(model, {"gguf"}, task); }), HasSubstr("no tokenizer.json"));
}

TEST_F(GgufFromFolder, NeverReplacesTheFilesThatItReads) {
  const auto model = DecoderFolder::llama().save(folder.path());
  const std::string before = readFile(folder / "tokenizer.json");
  EXPECT_THROW(exportModel(quantizer, model, {}, {folder / "tokenizer.json", "gguf", true}, task),
               FileError);
  EXPECT_EQ(readFile(folder / "tokenizer.json"), before);
}

}  // namespace
}  // namespace quantscope::test
