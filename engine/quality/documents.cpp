#include "engine/quality/documents.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/errors.h"
#include "engine/io/json_file.h"
#include "engine/io/limits.h"
#include "engine/quality/text_file.h"
#include "engine/text.h"

namespace quantscope {
namespace {

/// Removes the first line of `text`, and gives it without its end.
std::string_view takeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

bool isJsonLines(std::string_view text) {
  text = trimmed(text);
  const std::string_view first = trimmed(takeLine(text));
  return first.starts_with("{\"") && first.ends_with('}') &&
         (first.find("\"messages\"") != first.npos || first.find("\"text\"") != first.npos);
}

bool isJsonArray(std::string_view text) {
  text = trimmed(text);
  if (!text.starts_with('[') || !trimmed(text.substr(1)).starts_with('{')) return false;
  return text.find("\"messages\"") != text.npos && nlohmann::json::accept(text);
}

/// A message's content is a string, a list of parts of which only text counts, or null.
std::optional<std::string> contentOf(const nlohmann::json& message) {
  const auto content = message.find("content");
  if (content == message.end() || content->is_null()) {
    return message.contains("tool_calls") ? std::optional<std::string>("") : std::nullopt;
  }
  if (content->is_string()) return content->get<std::string>();
  if (!content->is_array()) return std::nullopt;
  std::string joined;
  for (const nlohmann::json& part : *content) {
    if (part.contains("text") && part["text"].is_string())
      joined += part["text"].get<std::string>();
  }
  return joined;
}

/// Adds the bytes of its text to `bytes`.
nlohmann::json documentIn(nlohmann::json object, const std::string& place,
                          const std::filesystem::path& path, std::int64_t& bytes) {
  if (object.is_array() && !object.empty() && object[0].is_object()) {
    object = nlohmann::json::object({{"messages", object}});
  }
  nlohmann::json document{{"place", place}};
  if (object.contains("messages") && object["messages"].is_array() && !object["messages"].empty()) {
    for (nlohmann::json& message : object["messages"]) {
      const std::optional<std::string> content = contentOf(message);
      if (!content || !message.contains("role") || !message["role"].is_string()) {
        throw FileError(path, place + R"( has a message without a "role" or a "content")");
      }
      message["content"] = *content;
      bytes += std::ssize(*content) + 1;
    }
    document["messages"] = std::move(object["messages"]);
    if (object.contains("tools")) document["tools"] = std::move(object["tools"]);
  } else if (object.contains("text") && object["text"].is_string()) {
    bytes += std::ssize(object["text"].get_ref<const std::string&>());
    document["text"] = std::move(object["text"]);
  } else {
    throw FileError(path, place + R"( is no object with a list of "messages" or a "text")");
  }
  return document;
}

/// `whole` is an array of documents, or one document.
nlohmann::json documentsIn(nlohmann::json whole, const std::filesystem::path& path,
                           std::int64_t enough) {
  const bool isList = whole.is_array() && !whole.empty() && !whole[0].contains("role");
  if (!isList) whole = nlohmann::json::array({whole});
  nlohmann::json documents = nlohmann::json::array();
  for (std::int64_t i = 0, bytes = 0; i < std::ssize(whole) && bytes < enough; ++i) {
    const std::string place = isList ? fmt::format("item {}", i + 1) : "its content";
    documents.push_back(documentIn(std::move(whole[i]), place, path, bytes));
  }
  return documents;
}

std::int64_t linesIn(std::string_view text) {
  return std::ranges::count(text, '\n') + (text.ends_with('\n') ? 0 : 1);
}

std::string_view withoutBlankEnd(std::string_view text) {
  return text.substr(0, text.find_last_not_of(kWhiteSpace) + 1);
}

}  // namespace

nlohmann::json readDocuments(const std::filesystem::path& path, std::int64_t tokens) {
  const std::string start = readTextStart(path, tokens);
  const std::string extension = lowerCased(path.extension().string());
  const bool namesLines = extension == ".jsonl" || extension == ".ndjson";
  const bool mayBeJson = namesLines || trimmed(start).find_first_of("[{") == 0;
  const std::string text = mayBeJson ? readTextStart(path, limits::kTextBytes) : "";
  const std::int64_t enough = tokens * kMostBytesInAToken;
  nlohmann::json documents = nlohmann::json::array();
  if (!namesLines && !isJsonLines(text)) {
    if ((mayBeJson && extension == ".json") || isJsonArray(text)) {
      return documentsIn(parseJson(text, path, "its content"), path, enough);
    }
    documents.push_back({{"text", start}});
    return documents;
  }
  std::string_view rest = text;
  for (std::int64_t number = 1, bytes = 0; !rest.empty() && bytes < enough; ++number) {
    const std::string_view line = trimmed(takeLine(rest));
    if (line.empty()) continue;
    const std::string place = fmt::format("line {}", number);
    documents.push_back(documentIn(parseJson(line, path, place), place, path, bytes));
  }
  return documents;
}

nlohmann::json readPairs(const std::filesystem::path& text, const std::filesystem::path& answers,
                         std::int64_t tokens) {
  const std::string left = readTextStart(text, limits::kTextBytes);
  const std::string right = readTextStart(answers, limits::kTextBytes);
  std::string_view lines = withoutBlankEnd(left);
  std::string_view replies = withoutBlankEnd(right);
  if (linesIn(left) != linesIn(right) && linesIn(lines) != linesIn(replies)) {
    throw FileError(answers, fmt::format("needs a line for each of the {} in {}, but has {}",
                                         formatCount(linesIn(lines)), text.string(),
                                         formatCount(linesIn(replies))));
  }
  nlohmann::json pairs = nlohmann::json::array();
  for (std::int64_t bytes = 0; !lines.empty() && bytes < tokens * kMostBytesInAToken;) {
    const std::string_view line = trimmed(takeLine(lines));
    const std::string_view reply = trimmed(takeLine(replies));
    if (line.empty() || reply.empty()) continue;
    pairs.push_back({{"text", line}, {"answer", reply}});
    bytes += std::ssize(line);
  }
  if (pairs.empty())
    throw FileError(answers, "has no text on a line where " + text.string() + " has");
  return pairs;
}

}  // namespace quantscope
