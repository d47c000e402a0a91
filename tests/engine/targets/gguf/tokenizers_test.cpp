// `./run interop gguf_architectures` compares the tokens with those of llama.cpp itself.

#include <fmt/core.h>

#include "engine/targets/gguf/metadata.h"
#include "tests/engine/targets/gguf/decoder_folder.h"

namespace quantscope::test {
namespace {

using testing::HasSubstr;

class GgufTokenizers : public GgufExport {
 protected:
  static DecoderFolder sentencePiece() {
    DecoderFolder decoder = DecoderFolder::llama();
    decoder.config["vocab_size"] = "262";
    decoder.shapes["model.embed_tokens.weight"] = {262, 64};
    Members vocabulary = {{"a", "0"}, {"b", "1"}, {"ab", "2"}, {"bb", "3"}, {"abb", "4"}};
    for (int byte = 0; byte < 256; ++byte) {
      vocabulary[fmt::format("<0x{:02X}>", byte)] = std::to_string(5 + byte);
    }
    decoder.bpe = {{"type", R"("BPE")"},
                   {"byte_fallback", "true"},
                   {"vocab", objectOf(vocabulary)},
                   {"merges", R"(["b b", "a b", "a bb", "ab b"])"}};
    decoder.tokenizer = {
        {"normalizer", R"({"type": "Replace", "pattern": {"String": " "}, "content": "\u2581"})"}};
    return decoder;
  }

  static DecoderFolder unigram(const std::string& characterMap) {
    DecoderFolder decoder = DecoderFolder::llama();
    decoder.bpe = {{"type", R"("Unigram")"},
                   {"unk_id", "1"},
                   {"vocab", R"([["a", -1.5], ["<unk>", 0], ["b", -2]])"}};
    decoder.tokenizer = {{"normalizer", R"({"type": "Precompiled", "precompiled_charsmap": ")" +
                                            characterMap + "\"}"},
                         {"pre_tokenizer", R"({"type": "Metaspace", "replacement": "\u2581"})"}};
    return decoder;
  }

  static DecoderFolder wordPiece() {
    DecoderFolder decoder = DecoderFolder::llama();
    decoder.bpe = {{"type", R"("WordPiece")"},
                   {"unk_token", R"("<s>")"},
                   {"vocab", R"({"a": 0, "##b": 1, "##": 2})"}};
    decoder.tokenizer["normalizer"] = R"({"type": "BertNormalizer", "strip_accents": null})";
    decoder.tokenizer["pre_tokenizer"] = R"({"type": "BertPreTokenizer"})";
    decoder.tokenizer["post_processor"] =
        R"({"type": "BertProcessing", "cls": ["<s>", 3], "sep": ["</s>", 4]})";
    return decoder;
  }
};

TEST_F(GgufTokenizers, ScoresSentencePiecesByTheirFirstMerge) {
  const Members keys = metadataOf(sentencePiece());
  EXPECT_EQ(keys.at("tokenizer.ggml.model"), "llama");
  EXPECT_EQ(keys.at("tokenizer.ggml.add_space_prefix"), "false");
  std::string scores;
  for (const float score : {-1e9F, -1e9F, -1.F, -0.F, -2.F}) gguf::appendNumber(scores, score);
  std::string types;
  for (const std::int32_t type : {1, 1, 1, 1, 1, 6}) gguf::appendNumber(types, type);
  EXPECT_THAT(readFile(folder / "out.gguf"), testing::AllOf(HasSubstr(scores), HasSubstr(types)));
}

TEST_F(GgufTokenizers, RefusesMergesThatLlamaCppWouldAddTo) {
  DecoderFolder decoder = sentencePiece();
  decoder.bpe["merges"] = R"(["b b", "a b", "ab b"])";
  EXPECT_THAT(refusalOf(decoder), HasSubstr("merges are not SentencePiece's"));
}

TEST_F(GgufTokenizers, CarriesAUnigramsScoresAndCharacterMap) {
  const Members keys = metadataOf(unigram("AQAAAAcI"));
  EXPECT_EQ(keys.at("tokenizer.ggml.model"), "t5");
  EXPECT_EQ(keys.at("tokenizer.ggml.unknown_token_id"), "1");
  EXPECT_THAT(keys.at("tokenizer.ggml.scores"), HasSubstr("-1.5, 0, -2"));
  EXPECT_THAT(keys.at("tokenizer.ggml.precompiled_charsmap"), HasSubstr("1, 0, 0, 0, 7, 8"));
  for (const char* damaged : {"AQ!A", "AQ==", "CQAAAAcI"}) {
    EXPECT_THAT(refusalOf(unigram(damaged)), HasSubstr("precompiled_charsmap that cannot be read"));
  }
}

TEST_F(GgufTokenizers, MarksTheWordPiecesThatStartAWord) {
  const Members keys = metadataOf(wordPiece());
  EXPECT_THAT(keys.at("tokenizer.ggml.tokens"), testing::ContainsRegex("\u2581a.{2,4}b.*\u2581##"));
  EXPECT_EQ(keys.at("tokenizer.ggml.bos_token_id"), "3");
  EXPECT_EQ(keys.at("tokenizer.ggml.seperator_token_id"), "4");
}

TEST_F(GgufTokenizers, RefusesAWordPieceThatKeepsCase) {
  DecoderFolder decoder = wordPiece();
  decoder.tokenizer["normalizer"] = R"({"type": "BertNormalizer", "lowercase": false})";
  EXPECT_THAT(refusalOf(decoder), HasSubstr("turns lowercase off"));
}

TEST_F(GgufTokenizers, KeepsPhi3OutOfTheNameOfAModelWithOtherTokens) {
  std::filesystem::create_directory(folder / "My-Phi-3");
  const auto gguf = roundTrip(DecoderFolder::llama().save(folder / "My-Phi-3"));
  EXPECT_EQ(gguf->catalogue().metadata.at("general.name"), "My-Phi 3");
}

}  // namespace
}  // namespace quantscope::test
