#include "engine/targets/gguf/tokenizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "engine/text.h"

namespace quantscope::gguf {
namespace {

using Json = nlohmann::json;
using Id = Vocabulary::Id;

/// llama.cpp stops at these without being told.
constexpr std::string_view kKnownEnds[] = {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>",
                                           "<|eot_id|>",    "<|eom_id|>",      "<|end|>"};

using TokenizerKind = void (*)(const Settings&, const Vocabulary&, Folder&, Metadata&);

TokenizerKind kindOf(const Settings& model, std::string_view architecture) {
  // The oldest files give no type.
  const std::string type = model.text("type", model.has("merges")   ? "BPE"
                                              : model.has("unk_id") ? "Unigram"
                                                                    : "WordPiece");
  if (type == "Unigram") return setUnigram;
  if (type == "WordPiece") return setWordPiece;
  if (type != "BPE") model.refuse("its tokenizer is " + inQuotes(type));
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model.text(affix, "").empty()) model.refuse(std::string("its tokenizer sets ") + affix);
  }
  if (!model.flag("byte_fallback", false)) return setByteLevelBpe;
  return architecture == "gemma4" ? setGemma4Bpe : setSentencePiece;
}

void collectSteps(const Settings& step, const char* list, std::vector<Settings>& steps) {
  if (step.text("type", "Sequence") != "Sequence") return steps.push_back(step);
  for (const Settings& inner : step.parts(list)) collectSteps(inner, list, steps);
}

/// llama.cpp drops the spaces after special tokens if the name holds "phi-3" or "phi3", and then
/// fails without Phi-3's tokens. So the name holds that just where the tokenizer calls for it.
std::string nameFor(std::string title, std::string_view architecture,
                    const Vocabulary& vocabulary) {
  bool strips = architecture == "phi3" && vocabulary.stripsAfterTokens();
  for (const char* token : {"<unk>", "<s>", "</s>", "<|endoftext|>"}) {
    strips &= vocabulary.idOfText(token).has_value();
  }
  for (const std::string_view mark : {"phi-3", "phi3"}) {
    for (std::size_t at = 0; (at = lowerCased(title).find(mark)) != title.npos;) {
      if (strips) return title;
      title.replace(at + 3, mark.size() - 3, " 3");
    }
  }
  return strips ? title + " (Phi-3)" : title;
}

/// The tokens that the post-processor puts around a text.
struct Brackets {
  Id before;
  Id after;
};

void findBrackets(const Settings& processor, const Vocabulary& vocabulary, Brackets& brackets) {
  const std::string type = processor.text("type", "Sequence");
  if (type == "BertProcessing") {
    const auto tokenAt = [&](const char* key) {
      const std::vector<std::int64_t> ids = vocabulary.idsOf(processor.find(key));
      return ids.empty() ? Id() : ids.front();
    };
    brackets = {tokenAt("cls"), tokenAt("sep")};
  } else if (type != "Sequence" && type != "ByteLevel" && type != "TemplateProcessing") {
    processor.refuse("its tokenizer has the post-processor " + inQuotes(type));
  }
  for (const Settings& inner : processor.parts("processors")) {
    findBrackets(inner, vocabulary, brackets);
  }
  Id* side = &brackets.before;
  for (const Settings& piece : processor.parts("single")) {
    if (piece.has("Sequence")) {
      side = &brackets.after;
      continue;
    }
    if (*side) processor.refuse("its tokenizer adds several tokens at one end of a text");
    *side = vocabulary.idOf(piece.part("SpecialToken").find("id"));
    if (!*side) processor.damaged("adds a token that is not in the vocabulary");
  }
}

/// The files that may name a special token.
struct Sources {
  Settings tokenizerConfig;
  Settings tokenMap;
  Settings generation;
  Settings config;

  Id find(const std::string& role, const Vocabulary& vocabulary) const {
    for (const Settings* file : {&tokenizerConfig, &tokenMap}) {
      if (const Id id = vocabulary.idOf(file->find((role + "_token").c_str()))) return id;
    }
    for (const Settings* file : {&config, &generation}) {
      const auto ids = vocabulary.idsOf(file->find((role + "_token_id").c_str()));
      if (!ids.empty()) return ids.front();
    }
    return {};
  }
};

/// Beside its end token, a GGUF has room for two more.
void setStopTokens(Id end, const Sources& sources, const Vocabulary& vocabulary, Folder& folder,
                   Metadata& metadata) {
  const Settings& file =
      sources.generation.has("eos_token_id") ? sources.generation : sources.config;
  std::vector<std::int64_t> wanted = vocabulary.idsOf(file.find("eos_token_id"));
  if (const Id named = sources.find("eos", vocabulary)) wanted.push_back(*named);
  std::vector<std::int64_t> stops;
  for (const std::int64_t id : wanted) {
    if (id != end && std::ranges::count(kKnownEnds, vocabulary.texts()[id]) == 0 &&
        std::ranges::count(stops, id) == 0) {
      stops.push_back(id);
    }
  }
  if (!stops.empty()) metadata.setCount("tokenizer.ggml.eot_token_id", stops[0]);
  if (stops.size() > 1) metadata.setCount("tokenizer.ggml.eom_token_id", stops[1]);
  if (stops.size() <= 2) return;
  stops.erase(stops.begin(), stops.begin() + 2);
  std::vector<std::string> texts;
  texts.reserve(stops.size());
  for (const std::int64_t id : stops) texts.push_back(inQuotes(vocabulary.texts()[id]));
  folder.notices.push_back(
      fmt::format("a GGUF holds three stop tokens, which leaves out [{}]; give llama.cpp {} as "
                  "stop strings",
                  fmt::join(stops, ", "), fmt::join(texts, ", ")));
}

void setSpecialTokens(const Brackets& brackets, const Sources& sources,
                      const Vocabulary& vocabulary, Folder& folder, Metadata& metadata) {
  const auto set = [&](std::string_view role, Id id) {
    if (id) metadata.setCount(fmt::format("tokenizer.ggml.{}_token_id", role), *id);
  };
  const Id end = brackets.after ? brackets.after : sources.find("eos", vocabulary);
  const Id start = brackets.before ? brackets.before : sources.find("bos", vocabulary);
  // For either that is not given, llama.cpp takes token 11.
  set("bos", start ? start : end);
  set("eos", end);
  if (!end)
    folder.notices.emplace_back("the model names no end token; llama.cpp stops at token 11");
  set("unknown", sources.find("unk", vocabulary));
  set("seperator", brackets.after);  // As llama.cpp spells it.
  set("mask", sources.find("mask", vocabulary));
  set("padding", sources.find("pad", vocabulary));
  metadata.setFlag(
      "tokenizer.ggml.add_bos_token",
      brackets.before || (start && sources.tokenizerConfig.flag("add_bos_token", false)));
  metadata.setFlag("tokenizer.ggml.add_eos_token",
                   brackets.after || (end && sources.tokenizerConfig.flag("add_eos_token", false)));
  setStopTokens(end, sources, vocabulary, folder, metadata);
}

/// By name. As in transformers, files of their own replace what tokenizer_config.json has.
std::map<std::string, std::string> chatTemplatesOf(const Settings& tokenizerConfig,
                                                   Folder& folder) {
  std::map<std::string, std::string> templates;
  if (folder.has("chat_template.jinja")) templates["default"] = folder.text("chat_template.jinja");
  const std::filesystem::path further = "additional_chat_templates";
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder.path() / further, error), end;
       !error && entry != end; entry.increment(error)) {
    if (entry->path().extension() != ".jinja") continue;
    templates[entry->path().stem()] = folder.text(further / entry->path().filename());
  }
  if (!templates.empty()) return templates;

  // Processors used to save theirs in a JSON file.
  const Settings file = tokenizerConfig.has("chat_template")
                            ? tokenizerConfig
                            : folder.optional("chat_template.json");
  const Json* given = file.find("chat_template");
  if (given && given->is_string()) return {{"default", given->get<std::string>()}};
  for (const Settings& named : file.parts("chat_template")) {
    templates[named.text("name")] = named.text("template");
  }
  return templates;
}

void setChatTemplates(const Settings& tokenizerConfig, Folder& folder, Metadata& metadata) {
  std::vector<std::string> names;
  for (const auto& [name, text] : chatTemplatesOf(tokenizerConfig, folder)) {
    if (name != "default") names.push_back(name);
    const std::string suffix = name == "default" ? "" : "." + name;
    metadata.setText("tokenizer.chat_template" + suffix, text);
  }
  if (!names.empty()) metadata.setTexts("tokenizer.chat_templates", names);
}

/// Only advice, so what makes no sense is passed over.
void setSampling(const Settings& generation, Metadata& metadata) {
  constexpr std::pair<const char*, const char*> kSettings[] = {
      {"temperature", "temp"},
      {"top_p", "top_p"},
      {"min_p", "min_p"},
      {"repetition_penalty", "penalty_repeat"}};
  for (const auto& [setting, key] : kSettings) {
    const Json* value = generation.find(setting);
    if (!value || !value->is_number()) continue;
    metadata.setFloat(std::string("general.sampling.") + key, value->get<double>());
  }
  if (const Json* value = generation.find("top_k"); value && value->is_number_unsigned()) {
    metadata.setInteger("general.sampling.top_k", value->get<std::int32_t>());
  }
}

}  // namespace

std::vector<Settings> normalizersOf(const Settings& tokenizer) {
  std::vector<Settings> steps;
  collectSteps(tokenizer.part("normalizer"), "normalizers", steps);
  return steps;
}

std::vector<Settings> preTokenizersOf(const Settings& tokenizer) {
  std::vector<Settings> steps;
  collectSteps(tokenizer.part("pre_tokenizer"), "pretokenizers", steps);
  return steps;
}

std::vector<std::string> mergesOf(const Settings& model) {
  const Json* list = model.find("merges");
  if (!list || !list->is_array()) model.damaged("has no list of merges");
  std::vector<std::string> merges;
  merges.reserve(list->size());
  for (const Json& merge : *list) {
    std::string& text = merges.emplace_back();
    if (merge.is_string()) text = merge.get<std::string>();
    if (merge.is_array() && merge.size() == 2 && merge[0].is_string() && merge[1].is_string()) {
      text = merge[0].get<std::string>() + ' ' + merge[1].get<std::string>();
    }
    if (std::ranges::count(text, ' ') != 1) {
      model.damaged(fmt::format("has a merge, number {}, that is not two tokens", merges.size()));
    }
  }
  return merges;
}

void readTokenizer(const Settings& config, const Architecture& architecture, std::string title,
                   Folder& folder, Metadata& metadata) {
  const Settings tokenizer = folder.required("tokenizer.json");
  const TokenizerKind setTokens = kindOf(tokenizer.part("model"), architecture.name);
  const Sources sources{folder.optional("tokenizer_config.json"),
                        folder.optional("special_tokens_map.json"),
                        folder.optional("generation_config.json"), config};
  const Vocabulary vocabulary(tokenizer, sources.tokenizerConfig, sources.tokenMap,
                              architecture.vocabulary, folder);
  metadata.setText("general.name", nameFor(std::move(title), architecture.name, vocabulary));
  setTokens(tokenizer, vocabulary, folder, metadata);
  if (setTokens == setByteLevelBpe && sources.tokenizerConfig.flag("add_prefix_space", false)) {
    sources.tokenizerConfig.refuse("its tokenizer adds a leading space");
  }
  Brackets brackets;
  findBrackets(tokenizer.part("post_processor"), vocabulary, brackets);
  if (setTokens == setWordPiece && !(brackets.before && brackets.after)) {
    tokenizer.refuse("its WordPiece does not put a token at each end of a text");
  }
  setSpecialTokens(brackets, sources, vocabulary, folder, metadata);
  setChatTemplates(sources.tokenizerConfig, folder, metadata);
  setSampling(sources.generation, metadata);
}

}  // namespace quantscope::gguf
