#include "engine/publish/shell_words.h"

#include <algorithm>

#include "engine/text.h"

namespace quantscope {
namespace {

bool needsNoQuotes(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
         std::string_view("_-./:,+").find(c) != std::string_view::npos;
}

}  // namespace

std::string shellQuoted(std::string_view word) {
  if (!word.empty() && std::ranges::all_of(word, needsNoQuotes)) return std::string(word);

  // Control characters would act on the terminal as they are pasted, so they become escapes.
  const bool shows = printable(word) == word;
  std::string quoted = shows ? "'" : "$'";
  for (const char c : word) {
    const auto byte = static_cast<unsigned char>(c);
    if (shows || needsNoQuotes(c)) {
      quoted += c == '\'' ? R"('\'')" : std::string(1, c);
    } else {
      quoted += '\\';
      for (const int shift : {6, 3, 0}) quoted += static_cast<char>('0' + ((byte >> shift) & 7));
    }
  }
  return quoted + "'";
}

}  // namespace quantscope
