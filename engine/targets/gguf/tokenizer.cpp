#include "engine/targets/gguf/tokenizer.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <utility>

#include "engine/io/text.h"

namespace quantscope::gguf {
namespace {

using Json = nlohmann::json;
using Id = std::optional<std::int64_t>;

constexpr std::int32_t kNormal = 1;
constexpr std::int32_t kControl = 3;
constexpr std::int32_t kUserDefined = 4;
constexpr std::int32_t kUnused = 5;

/// llama.cpp stops at these without being told.
constexpr std::string_view kKnownEnds[] = {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>",
                                           "<|eot_id|>",    "<|eom_id|>",      "<|end|>"};

/// One token for each row of the embedding.
class Vocabulary {
 public:
  Vocabulary(const Settings& tokenizer, std::int64_t size) : texts_(size), types_(size, kUnused) {
    const Json* tokens = tokenizer.part("model").find("vocab");
    if (!tokens || !tokens->is_object()) tokenizer.damaged("has no vocabulary");
    ids_.reserve(texts_.size());
    for (auto token = tokens->begin(); token != tokens->end(); ++token) {
      put(tokenizer, token.key(), &token.value(), kNormal);
    }
    for (const Settings& added : tokenizer.parts("added_tokens")) {
      put(tokenizer, added.text("content"), added.find("id"),
          added.flag("special", false) ? kControl : kUserDefined);
    }
    for (std::size_t id = 0; id < texts_.size(); ++id) {
      if (types_[id] != kUnused) continue;
      // llama.cpp needs every text to differ.
      texts_[id] = fmt::format("[PAD{}]", id);
      while (ids_.contains(texts_[id])) texts_[id] += '_';
    }
  }

  const std::vector<std::string>& texts() const { return texts_; }
  const std::vector<std::int32_t>& types() const { return types_; }

  /// A token by its number, its text, or an object with its text as `content`.
  Id idOf(const Json* token) const {
    if (token && token->is_object() && token->contains("content")) token = &token->at("content");
    if (token && token->is_number_unsigned() && token->get<std::size_t>() < texts_.size()) {
      return token->get<std::int64_t>();
    }
    if (!token || !token->is_string()) return {};
    const auto found = ids_.find(token->get_ref<const std::string&>());
    return found == ids_.end() ? Id() : found->second;
  }

  /// `tokens` is one token or a list.
  std::vector<std::int64_t> idsOf(const Json* tokens) const {
    std::vector<std::int64_t> ids;
    if (const Id id = idOf(tokens)) ids.push_back(*id);
    if (!tokens || !tokens->is_array()) return ids;
    for (const Json& token : *tokens) {
      if (const Id id = idOf(&token)) ids.push_back(*id);
    }
    return ids;
  }

 private:
  void put(const Settings& file, const std::string& text, const Json* number, std::int32_t type) {
    if (!number || !number->is_number_unsigned()) file.damaged("has no id for " + inQuotes(text));
    const auto id = number->get<std::size_t>();
    if (id >= texts_.size()) {
      file.damaged(fmt::format("gives {} the id {}, but the model has only {} tokens",
                               inQuotes(text), id, texts_.size()));
    }
    if (std::cmp_not_equal(ids_.emplace(text, id).first->second, id) ||
        (types_[id] != kUnused && texts_[id] != text)) {
      file.damaged(fmt::format("has the token {} or its id {} twice", inQuotes(text), id));
    }
    texts_[id] = text;
    types_[id] = type;
  }

  std::vector<std::string> texts_;
  std::vector<std::int32_t> types_;
  std::unordered_map<std::string, std::int64_t> ids_;
};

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

  std::vector<std::int64_t> ends = vocabulary.idsOf(sources.generation.find("eos_token_id"));
  std::erase_if(ends, [&](std::int64_t id) {
    return id == end || std::ranges::count(kKnownEnds, vocabulary.texts()[id]) > 0;
  });
  if (!ends.empty()) set("eot", ends[0]);
  if (ends.size() > 1) set("eom", ends[1]);
}

void noteStrippingTokens(const Settings& tokenizer, Folder& folder) {
  for (const Settings& added : tokenizer.parts("added_tokens")) {
    if (added.flag("lstrip", false) || added.flag("rstrip", false) ||
        added.flag("single_word", false)) {
      folder.notices.push_back(
          fmt::format("llama.cpp may tokenize the text next to {} differently: it ignores a "
                      "token's lstrip, rstrip and single_word",
                      inQuotes(added.text("content"))));
      return;
    }
  }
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

  const Json* given = tokenizerConfig.find("chat_template");
  if (given && given->is_string()) return {{"default", given->get<std::string>()}};
  for (const Settings& named : tokenizerConfig.parts("chat_template")) {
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
  const Vocabulary vocabulary(tokenizer, size);
  metadata.setTexts("tokenizer.ggml.tokens", vocabulary.texts());
  metadata.setIntegers("tokenizer.ggml.token_type", vocabulary.types());
  metadata.setTexts("tokenizer.ggml.merges", mergesOf(tokenizer.part("model")));
  noteStrippingTokens(tokenizer, folder);

  const Sources sources{folder.optional("tokenizer_config.json"),
                        folder.optional("special_tokens_map.json"),
                        folder.optional("generation_config.json"), config};
  if (sources.tokenizerConfig.flag("add_prefix_space", false)) {
    sources.tokenizerConfig.refuse("its tokenizer adds a leading space");
  }
  setSpecialTokens(tokenizer, sources, vocabulary, folder, metadata);
  setChatTemplates(sources.tokenizerConfig, folder, metadata);
  setSampling(sources.generation, metadata);
}

}  // namespace quantscope::gguf
