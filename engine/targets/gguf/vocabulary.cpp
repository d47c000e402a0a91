#include "engine/targets/gguf/vocabulary.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "engine/text.h"

namespace quantscope::gguf {
namespace {

std::int32_t typeOfAdded(const Settings& token) {
  return token.flag("special", false) ? kControlToken : kUserDefinedToken;
}

/// Null unless the token is a text, or an object with one as `content`.
const std::string* textOfToken(const nlohmann::json& token) {
  const nlohmann::json& text =
      token.is_object() && token.contains("content") ? token.at("content") : token;
  return text.get_ptr<const std::string*>();
}

}  // namespace

Vocabulary::Vocabulary(const Settings& tokenizer, const Settings& tokenizerConfig,
                       const Settings& tokenMap, std::int64_t size, Folder& folder)
    : texts_(size), types_(size, kUnusedToken) {
  addOwn(tokenizer);
  for (const Settings& added : tokenizer.parts("added_tokens")) {
    // Gemma 3's tokenizer has a token for pictures that its text models lack.
    if (added.count("id", 0) < size) {
      put(tokenizer, added.text("content"), added.find("id"), typeOfAdded(added));
    } else if (!withoutRow_) {
      withoutRow_ = added.text("content");
    }
    noteStripping(added);
  }
  addListed(tokenizerConfig, folder);
  addNamed(tokenizerConfig);
  if (!tokenizerConfig.has("added_tokens_decoder")) addNamed(tokenMap);

  for (std::size_t id = 0; id < texts_.size(); ++id) {
    if (types_[id] != kUnusedToken) continue;
    // llama.cpp needs every text to differ.
    texts_[id] = fmt::format("[PAD{}]", id);
    while (ids_.contains(texts_[id])) texts_[id] += '_';
  }
  if (withoutRow_) {
    folder.notices.push_back(
        fmt::format("the tokens from {} on are left out, since the embedding has no rows for them",
                    inQuotes(*withoutRow_)));
  }
  if (stripping_) {
    folder.notices.push_back(
        fmt::format("llama.cpp may tokenize the text next to {} differently: it ignores a "
                    "token's lstrip, rstrip and single_word",
                    inQuotes(*stripping_)));
  }
}

Vocabulary::Id Vocabulary::idOf(const nlohmann::json* token) const {
  if (!token) return {};
  if (token->is_number_unsigned() && token->get<std::size_t>() < texts_.size()) {
    return token->get<std::int64_t>();
  }
  const std::string* text = textOfToken(*token);
  return text ? idOfText(*text) : Id();
}

Vocabulary::Id Vocabulary::idOfText(const std::string& text) const {
  const auto found = ids_.find(text);
  return found == ids_.end() ? Id() : found->second;
}

std::vector<std::int64_t> Vocabulary::idsOf(const nlohmann::json* tokens) const {
  std::vector<std::int64_t> ids;
  if (const Id id = idOf(tokens)) ids.push_back(*id);
  if (!tokens || !tokens->is_array()) return ids;
  for (const nlohmann::json& token : *tokens) {
    if (const Id id = idOf(&token)) ids.push_back(*id);
  }
  return ids;
}

void Vocabulary::addOwn(const Settings& tokenizer) {
  const nlohmann::json* tokens = tokenizer.part("model").find("vocab");
  if (!tokens || !tokens->is_structured()) tokenizer.damaged("has no vocabulary");
  ids_.reserve(texts_.size());
  for (auto token = tokens->begin(); token != tokens->end(); ++token) {
    if (tokens->is_object()) {
      put(tokenizer, token.key(), &token.value(), kNormalToken);
      continue;
    }
    if (!token->is_array() || token->size() != 2 || !token->at(0).is_string() ||
        !token->at(1).is_number()) {
      tokenizer.damaged(fmt::format("has no text and score for token {}", scores_.size()));
    }
    const nlohmann::json number = scores_.size();
    put(tokenizer, token->at(0).get<std::string>(), &number, kNormalToken);
    scores_.push_back(static_cast<float>(std::clamp(token->at(1).get<double>(), -1e30, 1e30)));
  }
}

void Vocabulary::put(const Settings& file, const std::string& text, const nlohmann::json* number,
                     std::int32_t type) {
  if (!number || !number->is_number_unsigned()) file.damaged("has no id for " + inQuotes(text));
  const auto id = number->get<std::size_t>();
  if (id >= texts_.size()) {
    file.damaged(fmt::format("gives {} the id {}, but the model has only {} tokens", inQuotes(text),
                             id, texts_.size()));
  }
  if (std::cmp_not_equal(ids_.emplace(text, id).first->second, id) ||
      (types_[id] != kUnusedToken && texts_[id] != text)) {
    file.damaged(fmt::format("has the token {} or its id {} twice", inQuotes(text), id));
  }
  texts_[id] = text;
  types_[id] = type;
  nextId_ = std::max(nextId_, static_cast<std::int64_t>(id) + 1);
}

void Vocabulary::add(const Settings& file, const std::string& text, Id stated, std::int32_t type) {
  if (text.empty()) return;
  if (const auto known = ids_.find(text); known != ids_.end()) {
    if (types_[known->second] != kControlToken) types_[known->second] = type;
  } else if (nextId_ >= std::ssize(texts_) && stated.value_or(nextId_) >= nextId_) {
    if (!withoutRow_) withoutRow_ = text;
  } else if (stated && *stated != nextId_) {
    file.damaged(
        fmt::format("gives {} the id {}, where transformers gives it {}; add the token to "
                    "tokenizer.json with the id that the model was trained with",
                    inQuotes(text), *stated, nextId_));
  } else {
    const nlohmann::json number = static_cast<std::uint64_t>(nextId_);
    put(file, text, &number, type);
  }
}

void Vocabulary::addListed(const Settings& tokenizerConfig, Folder& folder) {
  // Older releases of transformers wrote the file, and newer ones read it only without the key.
  const bool hasDecoder = tokenizerConfig.has("added_tokens_decoder");
  const Settings list = hasDecoder ? tokenizerConfig.part("added_tokens_decoder")
                                   : folder.optional("added_tokens.json");
  std::multimap<std::int64_t, std::pair<std::string, std::int32_t>> byId;
  for (const auto& [key, value] : list.members().items()) {
    if (!hasDecoder) {
      if (!value.is_number_unsigned()) list.damaged("has no id for " + inQuotes(key));
      byId.emplace(value.get<std::int64_t>(), std::pair(key, kUserDefinedToken));
      continue;
    }
    const std::optional<std::int64_t> id = parseNumber<std::int64_t>(key);
    if (!id) list.damaged("has the id " + inQuotes(key));
    const Settings token = list.within(value, key);
    byId.emplace(*id, std::pair(token.text("content"), typeOfAdded(token)));
    noteStripping(token);
  }
  for (const auto& [id, token] : byId) add(list, token.first, id, token.second);
}

void Vocabulary::addNamed(const Settings& file) {
  for (const char* key : {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token",
                          "cls_token", "mask_token"}) {
    const nlohmann::json* token = file.find(key);
    if (const std::string* text = token ? textOfToken(*token) : nullptr)
      add(file, *text, {}, kControlToken);
  }
  for (const char* key : {"extra_special_tokens", "additional_special_tokens"}) {
    if (!file.has(key)) continue;
    for (const nlohmann::json& token : *file.find(key)) {
      const std::string* text = textOfToken(token);
      if (text && !ids_.contains(*text)) add(file, *text, {}, kControlToken);
    }
  }
}

void Vocabulary::noteStripping(const Settings& token) {
  stripsAfter_ |= token.flag("rstrip", false);
  if (!stripping_ && (token.flag("lstrip", false) || token.flag("rstrip", false) ||
                      token.flag("single_word", false))) {
    stripping_ = token.text("content");
  }
}

}  // namespace quantscope::gguf
