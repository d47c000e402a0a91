#include "engine/io/json_file.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "engine/errors.h"
#include "engine/io/input_file.h"
#include "engine/io/limits.h"
#include "engine/platform/encoding.h"
#include "engine/text.h"

namespace quantscope {
namespace {

/// A scan of its own, because the parser's callback takes quadratic time on large objects.
bool nestsTooDeeply(std::string_view text) {
  int depth = 0;
  bool inString = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      inString = !inString;
    } else if (inString) {
      if (c == '\\') ++i;
    } else if (c == '{' || c == '[') {
      if (++depth > limits::kNesting) return true;
    } else if (c == '}' || c == ']') {
      --depth;
    }
  }
  return false;
}

/// The parser's message without its error number, and without the raw input that it quotes.
std::string_view reasonOf(const nlohmann::json::exception& error) {
  std::string_view reason = error.what();
  if (const auto end = reason.find("] "); end != std::string_view::npos) {
    reason.remove_prefix(end + 2);
  }
  return shortened(reason.substr(0, reason.find("; last read")), 200);
}

}  // namespace

nlohmann::json parseJson(std::string_view text, const std::filesystem::path& file,
                         std::string_view part) {
  if (nestsTooDeeply(text)) {
    throw FileError(file, fmt::format("{} is nested more than {} deep", part, limits::kNesting));
  }
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view reason = reasonOf(error);
    const bool cut = reason.find("unexpected end of input") != std::string_view::npos ||
                     reason.find("missing closing quote") != std::string_view::npos;
    throw FileError(file, fmt::format("{} is {}not valid JSON: {}", part,
                                      cut ? "truncated or otherwise " : "", reason));
  }
}

nlohmann::json loadJson(const std::filesystem::path& path) {
  const InputFile file(path);
  if (file.size() == 0) throw FileError(path, "is empty");
  if (file.size() > limits::kHeaderBytes) {
    throw FileError(path, fmt::format("has {} bytes; the limit for JSON is {}", file.size(),
                                      limits::kHeaderBytes));
  }
  const std::optional<std::string> text = toUtf8(file.peek(0, file.size()));
  if (!text) throw FileError(path, "is not text in UTF-8 or UTF-16");
  return parseJson(*text, path, "the file");
}

std::string dumpJson(const nlohmann::json& value, const std::filesystem::path& file) {
  std::string text;
  try {
    text = value.dump();
  } catch (const nlohmann::json::type_error&) {
    throw FileError(file, "cannot be written: a tensor's name or the metadata is not valid UTF-8");
  }
  if (std::ssize(text) > limits::kHeaderBytes) {
    throw FileError(file, fmt::format("would need a header of {} bytes; the limit is {}",
                                      text.size(), limits::kHeaderBytes));
  }
  return text;
}

std::string jsonTextOf(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string jsonTextOf(std::span<const std::string> list) {
  std::string text = "[";
  for (const std::string& item : list)
    text.append(text == "[" ? "" : ", ").append(jsonTextOf(item));
  return text + "]";
}

}  // namespace quantscope
