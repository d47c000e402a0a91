#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/targets/gguf/settings.h"

namespace quantscope::gguf {

// The values of tokenizer.ggml.token_type.
constexpr std::int32_t kNormalToken = 1;
constexpr std::int32_t kControlToken = 3;
constexpr std::int32_t kUserDefinedToken = 4;
constexpr std::int32_t kUnusedToken = 5;
constexpr std::int32_t kByteToken = 6;

/// One token for each row of the embedding, as transformers puts them together from tokenizer.json
/// and the files beside it. Throws FileError.
class Vocabulary {
 public:
  using Id = std::optional<std::int64_t>;

  Vocabulary(const Settings& tokenizer, const Settings& tokenizerConfig, const Settings& tokenMap,
             std::int64_t size, Folder& folder);

  const std::vector<std::string>& texts() const { return texts_; }
  const std::vector<std::int32_t>& types() const { return types_; }

  /// Of a Unigram's own tokens, which come first.
  const std::vector<float>& scores() const { return scores_; }

  /// Whether some token swallows the spaces after it.
  bool stripsAfterTokens() const { return stripsAfter_; }

  Id idOfText(const std::string& text) const;

  /// A token by its number, its text, or an object with its text as `content`.
  Id idOf(const nlohmann::json* token) const;

  /// `tokens` is one token or a list.
  std::vector<std::int64_t> idsOf(const nlohmann::json* tokens) const;

 private:
  void addOwn(const Settings& tokenizer);

  void put(const Settings& file, const std::string& text, const nlohmann::json* number,
           std::int32_t type);

  /// Gives a new token the next id, which must be the `stated` one. A known one gets the type.
  void add(const Settings& file, const std::string& text, Id stated, std::int32_t type);

  void addListed(const Settings& tokenizerConfig, Folder& folder);

  /// Those of keys such as `pad_token` and `additional_special_tokens`.
  void addNamed(const Settings& file);

  void noteStripping(const Settings& token);

  std::vector<std::string> texts_;
  std::vector<std::int32_t> types_;
  std::vector<float> scores_;
  std::unordered_map<std::string, std::int64_t> ids_;
  std::int64_t nextId_ = 0;
  bool stripsAfter_ = false;
  std::optional<std::string> withoutRow_;  ///< The first token that the embedding has no row for.
  std::optional<std::string> stripping_;   ///< The first that affects the text around it.
};

}  // namespace quantscope::gguf
