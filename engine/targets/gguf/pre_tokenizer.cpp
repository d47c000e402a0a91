// A GGUF does not describe how text is cut; it names one of the ways that llama.cpp has built in.
// A wrong name loads without complaint and gives other tokens, so only an exact match is taken.

#include <algorithm>

#include "engine/targets/gguf/tokenizer.h"
#include "engine/text.h"

namespace quantscope::gguf {
namespace {

constexpr std::string_view kEachDigit = R"(\p{N})";
constexpr std::string_view kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen2Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kLlama3Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen35Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
    R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kTekkenWords =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kGpt4oWords =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kThreeDigits = R"(\p{N}{1,3})";
constexpr std::string_view kHanAndKana = "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+";
constexpr std::string_view kDeepSeek3Words =
    R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)"
    R"(| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

struct PreTokenizer {
  std::string_view name;
  std::vector<std::string_view> patterns;  ///< Applied in turn.
  bool ignoresMerges = false;              ///< For a word that is a token as it stands.
  bool approximate =
      false;  ///< llama.cpp knows only ASCII's cases, and takes no mark for a letter.
};

const std::vector<PreTokenizer>& knownPreTokenizers() {
  static const std::vector<PreTokenizer> known = {
      {"gpt-2", {kGpt2Words}},
      {"smollm", {kEachDigit, kGpt2Words}},
      {"qwen2", {kQwen2Words}},
      {"llama-bpe", {kLlama3Words}, true},
      {"smaug-bpe", {kLlama3Words}},
      {"qwen35", {kQwen35Words}},
      {"deepseek-v3", {kThreeDigits, kHanAndKana, kDeepSeek3Words}},
      {"tekken", {kTekkenWords}, true, true},
      {"gpt-4o", {kGpt4oWords}, false, true},
      // OpenAI's merges arrive at each of its tokens, so looking words up changes nothing.
      {"gpt-4o", {kGpt4oWords}, true, true}};
  return known;
}

/// Some files have line ends in a pattern, and others their escapes.
std::string withEscapes(std::string_view pattern) {
  std::string text;
  for (const char letter : pattern) {
    text += letter == '\r' ? "\\r" : letter == '\n' ? "\\n" : std::string(1, letter);
  }
  return text;
}

/// Removing all but the matches is the same, since the known patterns match everything.
bool isolates(const Settings& split) {
  return split.text("behavior") == (split.flag("invert", false) ? "Removed" : "Isolated");
}

void checkNormalizer(const Settings& tokenizer, Folder& folder) {
  const std::vector<Settings> steps = normalizersOf(tokenizer);
  for (const Settings& step : steps) {
    const std::string type = step.text("type");
    if (type != "NFC") step.refuse("its tokenizer has the normalizer " + inQuotes(type));
  }
  if (steps.empty()) return;
  folder.notices.emplace_back(
      "the tokenizer composes accents (NFC) and llama.cpp does not; give it composed text");
}

std::vector<std::string> patternsOf(const Settings& tokenizer) {
  const std::vector<Settings> steps = preTokenizersOf(tokenizer);
  if (steps.empty() || steps.back().text("type") != "ByteLevel") {
    tokenizer.refuse("its tokenizer is not byte-level");
  }
  std::vector<std::string> patterns;
  for (const Settings& step : steps) {
    const std::string type = step.text("type");
    if (&step == &steps.back()) {
      if (step.flag("add_prefix_space", true)) step.refuse("its tokenizer adds a leading space");
      if (step.flag("use_regex", true)) patterns.emplace_back(kGpt2Words);
    } else if (type == "Digits" && step.flag("individual_digits", false)) {
      patterns.emplace_back(kEachDigit);
    } else if (type == "Split" && isolates(step)) {
      patterns.push_back(withEscapes(step.part("pattern").text("Regex", "")));
    } else {
      step.refuse("its pre-tokenizer has the step " + inQuotes(type));
    }
  }
  return patterns;
}

std::string_view preTokenizerOf(const Settings& tokenizer, Folder& folder) {
  const Settings model = tokenizer.part("model");
  checkNormalizer(tokenizer, folder);
  const std::vector<std::string> patterns = patternsOf(tokenizer);
  for (const PreTokenizer& known : knownPreTokenizers()) {
    if (std::ranges::equal(known.patterns, patterns) &&
        known.ignoresMerges == model.flag("ignore_merges", false)) {
      if (known.approximate) {
        folder.notices.emplace_back(
            "llama.cpp cuts words at combining marks and this tokenizer does not, so such scripts "
            "as Hindi and Thai get other tokens");
      }
      return known.name;
    }
  }
  tokenizer.refuse("its tokenizer cuts text unlike those that Quantscope can name");
}

}  // namespace

void setByteLevelBpe(const Settings& tokenizer, const Vocabulary& vocabulary, Folder& folder,
                     Metadata& metadata) {
  metadata.setText("tokenizer.ggml.model", "gpt2");
  metadata.setText("tokenizer.ggml.pre", preTokenizerOf(tokenizer, folder));
  metadata.setTexts("tokenizer.ggml.tokens", vocabulary.texts());
  metadata.setIntegers("tokenizer.ggml.token_type", vocabulary.types());
  metadata.setTexts("tokenizer.ggml.merges", mergesOf(tokenizer.part("model")));
}

}  // namespace quantscope::gguf
