#include "engine/quality/text_file.h"

#include <nlohmann/json.hpp>

#include "engine/errors.h"
#include "engine/io/input_file.h"
#include "engine/io/limits.h"
#include "engine/platform/encoding.h"
#include "engine/text.h"

namespace quantscope {
namespace {

bool isUtf8(const std::string& text) try {
  return !nlohmann::json(text).dump().empty();
} catch (const nlohmann::json::type_error&) {
  return false;
}

}  // namespace

std::string readTextStart(const std::filesystem::path& path, std::int64_t tokens) {
  // No tokenizer comes near this on average.
  constexpr std::int64_t kMostBytesInAToken = 64;
  const InputFile file(path);
  if (file.size() > limits::kTextBytes) {
    throw FileError(path, "is larger than the limit of " + formatBytes(limits::kTextBytes) +
                              " for a text; give its first part");
  }
  const std::optional<std::string> whole = toUtf8(file.peek(0, file.size()));
  const std::string_view start = whole ? shortened(*whole, tokens * kMostBytesInAToken) : "";
  std::string text;
  for (std::size_t i = 0; i < start.size(); ++i) {
    if (start.substr(i, 2) != "\r\n") text += start[i] == '\r' ? '\n' : start[i];
  }
  if (!whole || text.find('\0') != std::string::npos || !isUtf8(text)) {
    throw FileError(path, "is not text in UTF-8 or UTF-16; save it as UTF-8");
  }
  if (trimmed(text).empty()) throw FileError(path, "is empty, so there is no text to run");
  return text;
}

}  // namespace quantscope
