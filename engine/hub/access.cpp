#include "engine/hub/access.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/errors.h"
#include "engine/io/input_file.h"
#include "engine/platform/encoding.h"
#include "engine/platform/environment.h"
#include "engine/readers/hub_cache.h"
#include "engine/text.h"

namespace quantscope::hub {
namespace {

constexpr std::int64_t kTokenFileBytes = 16'384;

bool isSwitchedOn(const char* variable) {
  const std::string value = lowerCased(environment(variable));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

/// A line break in a token would start another header. The message must not show the token.
std::string checkedToken(std::string_view text, const std::filesystem::path& source) {
  const std::string_view token = trimmed(text);
  if (!std::ranges::all_of(token, [](char letter) { return letter > ' ' && letter <= '~'; })) {
    throw FileError(source, "does not hold a token, which is one word of ASCII");
  }
  return std::string(token);
}

std::string usersToken() {
  if (isSwitchedOn("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return {};
  for (const char* variable : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    std::string token = checkedToken(environment(variable), variable);
    if (!token.empty()) return token;
  }
  std::filesystem::path file =
      withVariablesExpanded(withHomeExpanded(environment("HF_TOKEN_PATH")));
  if (file.empty()) file = hubHome() / "token";
  if (std::error_code ignored; !exists(file, ignored)) return {};
  const std::string bytes = InputFile(file).peek(0, kTokenFileBytes);
  return checkedToken(toUtf8(bytes).value_or(bytes), file);
}

}  // namespace

std::string endpoint() {
  std::string address(trimmed(environment("HF_ENDPOINT")));
  while (address.ends_with('/')) address.pop_back();
  return address.empty() ? "https://huggingface.co" : address;
}

Access accessFor(const std::string& subject) {
  for (const char* variable : {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}) {
    if (isSwitchedOn(variable)) {
      throw FileError(subject, fmt::format("cannot be downloaded while {} is set", variable));
    }
  }
  return {endpoint(), usersToken()};
}

}  // namespace quantscope::hub
