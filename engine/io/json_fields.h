#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace quantscope {

/// The members of one JSON object from a file. A member that is missing or of the wrong kind
/// throws a FileError that names it.
class JsonFields {
 public:
  /// Keeps references to `object` and `file`. `owner` is for messages, as "tensor 'fc.weight'".
  JsonFields(const nlohmann::json& object, const std::filesystem::path& file, std::string owner);

  /// False for a member that is null.
  bool has(const char* key) const;

  bool flag(const char* key) const;
  double number(const char* key) const;
  const std::string& text(const char* key) const;
  const nlohmann::json& list(const char* key) const;
  const nlohmann::json& object(const char* key) const;

  /// Whole numbers, not negative.
  std::int64_t count(const char* key) const;
  std::vector<std::int64_t> counts(const char* key) const;

  /// Throws "FILE: is damaged: OWNER `problem`".
  [[noreturn]] void fail(const std::string& problem) const;

 private:
  using Check = bool (*)(const nlohmann::json&);
  const nlohmann::json& member(const char* key, const char* kind, Check check) const;

  const nlohmann::json& object_;
  const std::filesystem::path& file_;
  std::string owner_;
};

}  // namespace quantscope
