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

bool wouldReplace(const std::filesystem::path& output, const std::filesystem::path& input) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (input.empty() || !exists(output, error)) return false;
  for (fs::path at = canonical(input, error); at.has_relative_path(); at = at.parent_path()) {
    if (equivalent(at, output, error)) return true;
  }
  fs::recursive_directory_iterator entry(input, fs::directory_options::skip_permission_denied,
                                         error);
  for (; !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    if (equivalent(entry->path(), output, error)) return true;
  }
  return false;
}

}  // namespace quantscope
