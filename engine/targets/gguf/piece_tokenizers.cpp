// The tokenizers that are not byte-level: SentencePiece's BPE, Unigram and WordPiece.

#include <fmt/core.h>
#include <openssl/evp.h>

#include <algorithm>
#include <cstring>
#include <unordered_set>
#include <utility>

#include "engine/targets/gguf/tokenizer.h"
#include "engine/text.h"

namespace quantscope::gguf {
namespace {

constexpr std::string_view kSpaceMark = "\u2581";
constexpr float kNeverChosen = -1e9F;

void setTokens(std::string_view model, std::span<const std::string> texts,
               std::span<const std::int32_t> types, Metadata& metadata) {
  metadata.setText("tokenizer.ggml.model", model);
  metadata.setText("tokenizer.ggml.pre", "default");
  metadata.setTexts("tokenizer.ggml.tokens", texts);
  metadata.setIntegers("tokenizer.ggml.token_type", types);
}

[[noreturn]] void refuseStep(const Settings& step) {
  step.refuse(
      fmt::format("llama.cpp's tokenizer has no such step as its {}", inQuotes(step.text("type"))));
}

bool replaces(const Settings& step, const char* kind, std::string_view pattern,
              std::string_view content) {
  return step.text("type") == "Replace" && step.part("pattern").text(kind, "") == pattern &&
         step.text("content") == content;
}

bool isMetaspace(const Settings& step) {
  return step.text("type") == "Metaspace" && step.text("replacement") == kSpaceMark;
}

bool prependsMark(const Settings& metaspace) {
  return metaspace.flag("add_prefix_space", true) &&
         metaspace.text("prepend_scheme", "always") != "never";
}

/// Whether SentencePiece's BPE puts a space before the text. It may do nothing else to it but mark
/// the spaces.
bool addsSpaceBeforeMerging(const Settings& tokenizer, Folder& folder) {
  bool marks = false;
  bool prepends = false;
  for (const Settings& step : normalizersOf(tokenizer)) {
    if (replaces(step, "String", " ", kSpaceMark)) {
      marks = true;
    } else if (step.text("type") == "Prepend" && step.text("prepend") == kSpaceMark) {
      prepends = true;
    } else {
      refuseStep(step);
    }
  }
  for (const Settings& step : preTokenizersOf(tokenizer)) {
    if (isMetaspace(step) && !step.flag("split", true)) {
      marks = true;
      if (!prependsMark(step) || std::exchange(prepends, true)) continue;
      folder.notices.emplace_back(
          "llama.cpp puts a space before every text and after each special token, as SentencePiece "
          "does; this tokenizer.json leaves some of those out");
    } else if (!marks || step.text("type") != "Split" ||
               step.part("pattern").text("String", "") != " ") {  // No space is left to split at.
      refuseStep(step);
    }
  }
  if (!marks) tokenizer.refuse("its tokenizer does not mark spaces as SentencePiece does");
  return prepends;
}

std::vector<std::int32_t> typesWithBytes(const Settings& tokenizer, const Vocabulary& vocabulary) {
  std::vector<std::int32_t> types = vocabulary.types();
  // llama.cpp prints an added token as it stands, with its marks for spaces.
  for (std::size_t id = 0; id < types.size(); ++id) {
    if (types[id] == kUserDefinedToken && vocabulary.texts()[id].starts_with(kSpaceMark)) {
      types[id] = kNormalToken;
    }
  }
  for (int byte = 0; byte < 256; ++byte) {
    const std::string text = fmt::format("<0x{:02X}>", byte);
    if (const Vocabulary::Id id = vocabulary.idOfText(text)) {
      types[*id] = kByteToken;
    } else if (!vocabulary.idOfText(std::string(1, static_cast<char>(byte)))) {
      tokenizer.refuse("its tokenizer falls back to bytes, but lacks the token " + text);
    }
  }
  return types;
}

/// llama.cpp joins any two neighbours that make a token, the one of the highest score first. That
/// is what the merges do if, as SentencePiece's, they list every way to make each token.
std::vector<float> scoresOfMerges(const Settings& model, const Vocabulary& vocabulary) {
  constexpr std::size_t kLongestPiece = 256;
  const std::vector<std::string> merges = mergesOf(model);
  std::vector<float> scores(vocabulary.texts().size(), kNeverChosen);
  for (std::size_t rank = merges.size(); rank-- > 0;) {
    std::string joined = merges[rank];
    std::erase(joined, ' ');
    if (const auto id = vocabulary.idOfText(joined)) scores[*id] = -static_cast<float>(rank);
  }
  const auto isPiece = [&](const std::string& text) {
    const Vocabulary::Id id = vocabulary.idOfText(text);
    return id && vocabulary.types()[*id] == kNormalToken;
  };
  std::size_t ways = 0;
  for (const std::string& text : vocabulary.texts()) {
    if (text.size() > kLongestPiece || !isPiece(text)) continue;
    for (std::size_t cut = 1; cut < text.size(); ++cut) {
      if (isPiece(text.substr(0, cut)) && isPiece(text.substr(cut))) ++ways;
    }
  }
  // Placeholders that were renamed afterwards may add a few.
  if (merges.size() < ways - ways / 100) {
    model.refuse("its tokenizer falls back to bytes, but its merges are not SentencePiece's");
  }
  return scores;
}

/// Nothing unless it is base64.
std::optional<std::string> fromBase64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const int count = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                    reinterpret_cast<const unsigned char*>(text.data()),
                                    static_cast<int>(text.size()));
  const int padding = int{text.ends_with('=')} + int{text.ends_with("==")};
  if (count < padding) return std::nullopt;
  bytes.resize(count - padding);
  return bytes;
}

/// SentencePiece's table of replacements: the size of a trie, the trie, and then the texts.
void setCharacterMap(const Settings& step, Metadata& metadata) {
  const std::optional<std::string> map = fromBase64(step.text("precompiled_charsmap", ""));
  if (map && map->empty()) return;
  std::uint32_t trie = 0;
  if (map && map->size() > sizeof trie) std::memcpy(&trie, map->data(), sizeof trie);
  if (trie == 0 || trie >= map->size() - sizeof trie) {
    step.damaged("has a precompiled_charsmap that cannot be read");
  }
  metadata.setBytes("tokenizer.ggml.precompiled_charsmap", *map);
}

void setUnknownToken(const Settings& model, const char* key, const Vocabulary& vocabulary,
                     Metadata& metadata) {
  const Vocabulary::Id id = vocabulary.idOf(model.find(key));
  if (!id) model.refuse("its tokenizer has no token for what it does not know");
  metadata.setCount("tokenizer.ggml.unknown_token_id", *id);
}

}  // namespace

void setSentencePiece(const Settings& tokenizer, const Vocabulary& vocabulary, Folder& folder,
                      Metadata& metadata) {
  const bool addsSpace = addsSpaceBeforeMerging(tokenizer, folder);
  setTokens("llama", vocabulary.texts(), typesWithBytes(tokenizer, vocabulary), metadata);
  metadata.setFloats("tokenizer.ggml.scores", scoresOfMerges(tokenizer.part("model"), vocabulary));
  metadata.setFlag("tokenizer.ggml.add_space_prefix", addsSpace);
}

void setGemma4Bpe(const Settings& tokenizer, const Vocabulary& vocabulary, Folder& folder,
                  Metadata& metadata) {
  if (addsSpaceBeforeMerging(tokenizer, folder)) {
    tokenizer.refuse("its tokenizer adds a leading space");
  }
  std::vector<std::int32_t> types = typesWithBytes(tokenizer, vocabulary);
  // llama.cpp finds thoughts and tool calls in the printed text, which has no control tokens.
  for (const char* mark : {"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>",
                           "<|tool_response>", "<tool_response|>", "<|\"|>"}) {
    if (const Vocabulary::Id id = vocabulary.idOfText(mark)) types[*id] = kUserDefinedToken;
  }
  const auto mixed = std::ranges::find_if(vocabulary.texts(), [](const std::string& text) {
    return text.find('\n') != text.npos && text.find_first_not_of('\n') != text.npos;
  });
  if (mixed != vocabulary.texts().end()) {
    folder.notices.push_back("llama.cpp cuts text at line ends, so it never gives such tokens as " +
                             inQuotes(*mixed));
  }
  setTokens("gemma4", vocabulary.texts(), types, metadata);
  metadata.setTexts("tokenizer.ggml.merges", mergesOf(tokenizer.part("model")));
  metadata.setFlag("tokenizer.ggml.add_space_prefix", false);
}

void setUnigram(const Settings& tokenizer, const Vocabulary& vocabulary, Folder& /*folder*/,
                Metadata& metadata) {
  const Settings model = tokenizer.part("model");
  if (model.flag("byte_fallback", false)) model.refuse("its Unigram falls back to bytes");
  bool squeezesSpaces = false;
  for (const Settings& step : normalizersOf(tokenizer)) {
    if (step.text("type") == "Precompiled") {
      setCharacterMap(step, metadata);
    } else if (replaces(step, "Regex", " {2,}", " ") ||
               replaces(step, "Regex", " {2,}", kSpaceMark)) {
      squeezesSpaces = true;
    } else if (step.text("type") != "Strip") {
      refuseStep(step);
    }
  }
  const std::vector<Settings> steps = preTokenizersOf(tokenizer);
  if (steps.empty() || !isMetaspace(steps.back()) || !prependsMark(steps.back())) {
    tokenizer.refuse("its Unigram does not mark the start of each word as SentencePiece does");
  }
  for (const Settings& step : std::span(steps).first(steps.size() - 1)) {
    if (step.text("type") != "WhitespaceSplit") refuseStep(step);
    squeezesSpaces = true;
  }
  setTokens("t5", vocabulary.texts(), vocabulary.types(), metadata);
  std::vector<float> scores = vocabulary.scores();
  scores.resize(vocabulary.texts().size(), kNeverChosen);
  metadata.setFloats("tokenizer.ggml.scores", scores);
  metadata.setFlag("tokenizer.ggml.add_space_prefix", true);
  metadata.setFlag("tokenizer.ggml.remove_extra_whitespaces", squeezesSpaces);
  setUnknownToken(model, "unk_id", vocabulary, metadata);
}

void setWordPiece(const Settings& tokenizer, const Vocabulary& vocabulary, Folder& folder,
                  Metadata& metadata) {
  const std::vector<Settings> normalizers = normalizersOf(tokenizer);
  const std::vector<Settings> steps = preTokenizersOf(tokenizer);
  if (normalizers.size() != 1 || normalizers[0].text("type") != "BertNormalizer" ||
      steps.size() != 1 || steps[0].text("type") != "BertPreTokenizer") {
    tokenizer.refuse("its WordPiece does not prepare text as BERT's does");
  }
  for (const char* flag : {"lowercase", "strip_accents", "handle_chinese_chars", "clean_text"}) {
    if (normalizers[0].flag(flag, true)) continue;
    tokenizer.refuse(fmt::format("it turns {} off, which llama.cpp's WordPiece cannot", flag));
  }
  // transformers marks the pieces that continue a word, and llama.cpp those that start one.
  const Settings model = tokenizer.part("model");
  const std::string prefix = model.text("continuing_subword_prefix", "##");
  std::vector<std::string> texts = vocabulary.texts();
  std::unordered_set<std::string_view> seen;
  for (std::size_t id = 0; id < texts.size(); ++id) {
    std::string& text = texts[id];
    if (vocabulary.types()[id] == kNormalToken) {
      const bool continues = text.starts_with(prefix) && text != prefix;
      text.replace(0, continues ? prefix.size() : 0, continues ? "" : kSpaceMark);
    }
    if (!seen.insert(text).second) {
      model.refuse("llama.cpp would spell two of its tokens " + inQuotes(text));
    }
  }
  setTokens("bert", texts, vocabulary.types(), metadata);
  setUnknownToken(model, "unk_token", vocabulary, metadata);
  folder.notices.emplace_back(
      "llama.cpp's WordPiece keeps combining marks and does not split Hangul, so it cuts such "
      "scripts as Hindi, Thai and Korean otherwise");
}

}  // namespace quantscope::gguf
