#include "engine/writers/absolute_paths.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <nlohmann/json.hpp>

#include "engine/io/json_file.h"
#include "engine/readers/hub_cache.h"
#include "engine/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

/// As "/data/run 3" or "C:\models\base", but not "/think" or "// comment".
bool isAbsolutePath(std::string_view text) {
  if (text.size() < 4 || text.find_first_of("\n\"<>|*?{}") != text.npos) return false;
  const bool hasDrive = std::isalpha(static_cast<unsigned char>(text[0])) != 0 && text[1] == ':' &&
                        (text[2] == '\\' || text[2] == '/') && text[3] != '/';
  return hasDrive || text.starts_with(R"(\\)") ||
         (text[0] == '/' && text[1] != '/' && text[1] != ' ' && text.find('/', 1) != text.npos);
}

/// Whether what lies under this key is text for the model, as "eos_token" but not "tokenizer_file".
bool holdsModelText(std::string_view key) {
  const std::string name = lowerCased(key);
  const auto has = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(words, [&](auto word) { return name.find(word) != name.npos; });
  };
  if (has({"file", "path", "dir", "tokenizer_name"})) return false;
  return name != "tokenizer" &&
         has({"token", "vocab", "label", "prompt", "template", "stop", "pattern", "regex"});
}

std::string lastPartOf(std::string path) {
  std::ranges::replace(path, '\\', '/');
  path.erase(path.find_last_not_of('/') + 1);
  const std::string repository = repositoryOf(path);
  return repository.empty() ? fs::path(path).filename().string() : repository;
}

/// With its quotes. `text` starts with the opening one.
std::string_view stringLiteralAt(std::string_view text) {
  std::size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return text.substr(0, end + 1);
}

std::string textOfLiteral(std::string_view literal) {
  const nlohmann::json value = nlohmann::json::parse(literal, nullptr, /*allow_exceptions=*/false);
  return value.is_string() ? value.get<std::string>() : "";
}

}  // namespace

std::string sharedName(const fs::path& path) {
  return path.is_absolute() ? lastPartOf(path.lexically_normal()) : path.string();
}

// A scan, not a parse: Python writes NaN, and the order and spelling of the rest must stay.
std::string jsonWithoutAbsolutePaths(std::string_view json, std::vector<std::string>* keys) {
  struct Level {
    std::string key;
    bool withinText = false;
  };
  std::vector<Level> levels(1);
  std::string result;
  while (!json.empty()) {
    const std::string_view piece = json[0] == '"' ? stringLiteralAt(json) : json.substr(0, 1);
    json.remove_prefix(piece.size());
    Level& level = levels.back();
    const auto isText = [&] { return level.withinText || holdsModelText(level.key); };
    const std::size_t next = piece[0] == '"' ? json.find_first_not_of(kWhiteSpace) : json.npos;
    if (piece == "{" || piece == "[") {
      levels.push_back({level.key, isText()});
    } else if ((piece == "}" || piece == "]") && levels.size() > 1) {
      levels.pop_back();
    } else if (next != json.npos && json[next] == ':') {
      level.key = piece.substr(1, piece.size() - 2);
    } else if (piece[0] == '"' && !isText()) {
      if (const std::string value = textOfLiteral(piece); isAbsolutePath(value)) {
        result += jsonTextOf(lastPartOf(value));
        if (keys) keys->push_back(level.key);
        continue;
      }
    }
    result += piece;
  }
  return result;
}

std::string withoutAbsolutePaths(std::string_view key, const std::string& value) {
  if (holdsModelText(key)) return value;
  if (value.starts_with('{') || value.starts_with('[')) return jsonWithoutAbsolutePaths(value);
  return isAbsolutePath(value) ? lastPartOf(value) : value;
}

std::map<std::string, std::string> withoutAbsolutePaths(
    std::map<std::string, std::string> metadata) {
  for (auto& [key, value] : metadata) value = withoutAbsolutePaths(key, value);
  return metadata;
}

}  // namespace quantscope
