#include "engine/targets/gguf/tokenizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "engine/targets/gguf/vocabulary.h"
#include "engine/text.h"

namespace quantscope::gguf {
namespace {

using Json = nlohmann::json;
using Id = Vocabulary::Id;

/// llama.cpp stops at these without being told.
constexpr std::string_view kKnownEnds[] = {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>",
                                           "<|eot_id|>",    "<|eom_id|>",      "<|end|>"};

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

/// The tokens that the post-processor puts around a text.
struct Brackets {
  Id before;
  Id after;
};

void findBrackets(const Settings& processor, const Vocabulary& vocabulary, Brackets& brackets) {
  const std::string type = processor.text("type", "Sequence");
  if (type != "Sequence" && type != "ByteLevel" && type != "TemplateProcessing") {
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

void setSpecialTokens(const Settings& tokenizer, const Sources& sources,
                      const Vocabulary& vocabulary, Folder& folder, Metadata& metadata) {
  const auto set = [&](std::string_view role, Id id) {
    if (id) metadata.setCount(fmt::format("tokenizer.ggml.{}_token_id", role), *id);
  };
  Brackets brackets;
  findBrackets(tokenizer.part("post_processor"), vocabulary, brackets);
  const Id end = brackets.after ? brackets.after : sources.find("eos", vocabulary);
  const Id start = brackets.before ? brackets.before : sources.find("bos", vocabulary);
  // For either that is not given, llama.cpp takes token 11.
  set("bos", start ? start : end);
  set("eos", end);
  if (!end)
    folder.notices.emplace_back("the model names no end token; llama.cpp stops at token 11");
  set("unknown", sources.find("unk", vocabulary));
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

void readTokenizer(const Settings& config, std::int64_t size, Folder& folder, Metadata& metadata) {
  const Settings tokenizer = folder.required("tokenizer.json");
  metadata.setText("tokenizer.ggml.model", "gpt2");
  metadata.setText("tokenizer.ggml.pre", preTokenizerOf(tokenizer, folder));
  const Sources sources{folder.optional("tokenizer_config.json"),
                        folder.optional("special_tokens_map.json"),
                        folder.optional("generation_config.json"), config};
  const Vocabulary vocabulary(tokenizer, sources.tokenizerConfig, sources.tokenMap, size, folder);
  metadata.setTexts("tokenizer.ggml.tokens", vocabulary.texts());
  metadata.setIntegers("tokenizer.ggml.token_type", vocabulary.types());
  metadata.setTexts("tokenizer.ggml.merges", mergesOf(tokenizer.part("model")));
  if (sources.tokenizerConfig.flag("add_prefix_space", false)) {
    sources.tokenizerConfig.refuse("its tokenizer adds a leading space");
  }
  setSpecialTokens(tokenizer, sources, vocabulary, folder, metadata);
  setChatTemplates(sources.tokenizerConfig, folder, metadata);
  setSampling(sources.generation, metadata);
}

}  // namespace quantscope::gguf
