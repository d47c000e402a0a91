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

struct PreTokenizer {
  std::string_view name;
  std::vector<std::string_view> patterns;  ///< Applied in turn.
  bool ignoresMerges = false;              ///< For a word that is a token as it stands.
};

const std::vector<PreTokenizer>& knownPreTokenizers() {
  static const std::vector<PreTokenizer> known = {{"gpt-2", {kGpt2Words}},
                                                  {"smollm", {kEachDigit, kGpt2Words}},
                                                  {"qwen2", {kQwen2Words}},
                                                  {"llama-bpe", {kLlama3Words}, true},
                                                  {"smaug-bpe", {kLlama3Words}}};
  return known;
}

/// The steps of a normalizer or a pre-tokenizer, with its sequences opened up.
void collectSteps(const Settings& step, const char* list, std::vector<Settings>& steps) {
  if (step.text("type", "Sequence") != "Sequence") return steps.push_back(step);
  for (const Settings& inner : step.parts(list)) collectSteps(inner, list, steps);
}

void checkModel(const Settings& model) {
  // The oldest files give no type.
  const std::string type = model.text("type", model.has("merges") ? "BPE" : "");
  if (type != "BPE") model.refuse("its tokenizer is " + inQuotes(type) + ", not BPE");
  if (model.flag("byte_fallback", false)) {
    model.refuse("its tokenizer is SentencePiece's BPE, not the byte-level one");
  }
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model.text(affix, "").empty()) model.refuse(std::string("its tokenizer sets ") + affix);
  }
}

void checkNormalizer(const Settings& tokenizer, Folder& folder) {
  std::vector<Settings> steps;
  collectSteps(tokenizer.part("normalizer"), "normalizers", steps);
  for (const Settings& step : steps) {
    const std::string type = step.text("type");
    if (type != "NFC") step.refuse("its tokenizer has the normalizer " + inQuotes(type));
  }
  if (steps.empty()) return;
  folder.notices.emplace_back(
      "the tokenizer composes accents (NFC) and llama.cpp does not; give it composed text");
}

std::vector<std::string> patternsOf(const Settings& tokenizer) {
  std::vector<Settings> steps;
  collectSteps(tokenizer.part("pre_tokenizer"), "pretokenizers", steps);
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
    } else if (type == "Split" && step.text("behavior") == "Isolated") {
      patterns.push_back(step.part("pattern").text("Regex", ""));
    } else {
      step.refuse("its pre-tokenizer has the step " + inQuotes(type));
    }
  }
  return patterns;
}

}  // namespace

std::string_view preTokenizerOf(const Settings& tokenizer, Folder& folder) {
  const Settings model = tokenizer.part("model");
  checkModel(model);
  checkNormalizer(tokenizer, folder);
  const std::vector<std::string> patterns = patternsOf(tokenizer);
  for (const PreTokenizer& known : knownPreTokenizers()) {
    if (std::ranges::equal(known.patterns, patterns) &&
        known.ignoresMerges == model.flag("ignore_merges", false)) {
      return known.name;
    }
  }
  tokenizer.refuse("its tokenizer cuts text unlike those of GPT-2, SmolLM, Qwen2 and Llama 3");
}

}  // namespace quantscope::gguf
