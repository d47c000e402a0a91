#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace quantscope {

/// The settings of a decoder, from config.json or GGUF metadata. The two differ mostly in what they
/// call a figure, so each is asked for by all its names. Throws FileError for a damaged one.
class CacheSettings {
 public:
  using Keys = std::initializer_list<const char*>;

  CacheSettings(nlohmann::json values, std::filesystem::path file, bool isGguf);

  const std::filesystem::path& file() const { return file_; }
  bool isGguf() const { return isGguf_; }
  std::string family() const { return text("model_type"); }

  /// Null where it is absent or null.
  const nlohmann::json* whole(const char* key) const;

  /// What holds for one layer: its override, its entry in a list, or the value for all.
  const nlohmann::json* find(const char* key, std::int64_t layer = 0) const;

  std::optional<std::int64_t> count(Keys keys, std::int64_t layer = 0) const;
  std::int64_t need(Keys keys, std::string_view what, std::int64_t layer = 0) const;
  std::string text(const char* key, std::int64_t layer = 0) const;
  bool is(const char* key, bool wanted) const;

  /// Whether the list at `key` holds this number. Nothing if there is no such list.
  std::optional<bool> lists(const char* key, std::int64_t number) const;

  /// Refuses if a setting with one of these words in its name is in force and was never asked for.
  void refuseUnread(std::initializer_list<std::string_view> words) const;

  [[noreturn]] void fail(const std::string& cause) const;

  /// `what` follows the file's name, as in "has layers of an unknown kind".
  [[noreturn]] void refuse(const std::string& what) const;

 private:
  nlohmann::json values_;
  std::filesystem::path file_;
  bool isGguf_;
  mutable std::set<std::string> asked_;
};

}  // namespace quantscope
