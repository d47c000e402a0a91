#include "engine/readers/diagnosis.h"

#include <fmt/core.h>

#include <array>

#include "engine/readers/reader.h"
#include "engine/text.h"

namespace quantscope {
namespace {

struct Signature {
  std::string_view magic;
  std::string_view kind;
};

constexpr auto kSignatures = std::to_array<Signature>({
    {"\x80\x02", "a Python pickle, such as an old PyTorch checkpoint"},
    {"\x80\x04", "a Python pickle"},
    {"lmgg", "a model in the GGML format that preceded GGUF"},
    {"tjgg", "a model in the GGML format that preceded GGUF"},
    {"\x1F\x8B", "a gzip archive"},
    {"\x28\xB5\x2F\xFD", "a Zstandard archive"},
});

/// The head in lower case without leading space. Dropping NULs and byte-order marks makes UTF-16
/// read as ASCII, which is all that the signatures need.
std::string plainText(std::string_view head) {
  constexpr std::string_view kSkippedAtStart = " \t\r\n\xEF\xBB\xBF\xFE\xFF";
  std::string text;
  for (const char c : head) {
    if (c == 0 || (text.empty() && kSkippedAtStart.find(c) != std::string_view::npos)) continue;
    text += c;
  }
  return lowerCased(text);
}

std::string whatWeRead() {
  std::string names;
  for (const Reader& reader : readers()) {
    names += fmt::format("{}{}", names.empty() ? "" : ", ", reader.name);
  }
  return fmt::format("Quantscope reads {}", names);
}

}  // namespace

bool startsJsonObject(std::string_view head) { return plainText(head).starts_with('{'); }

std::string diagnose(std::string_view head) {
  if (head.empty()) return "is empty; download or copy it again";
  if (head.size() > 8 && head.find_first_not_of('\0') == std::string_view::npos) {
    return "starts with nothing but zeros, as an unfinished download does; download it again";
  }
  const std::string text = plainText(head);
  if (text.starts_with("version https://git-lfs")) {
    return "is a Git LFS pointer, not the weights; run 'git lfs pull' in its repository";
  }
  if (text.starts_with("<!doctype") || text.starts_with("<html") || text.starts_with("<?xml") ||
      (text.starts_with('<') && text.find("<body") != std::string::npos)) {
    return "is a web page (HTML), not a model; the download probably met an error or a login, "
           "or its address was that of the file's page instead of the file";
  }
  for (const Signature& signature : kSignatures) {
    if (head.starts_with(signature.magic)) {
      return fmt::format("is {}, which cannot be opened; {}", signature.kind, whatWeRead());
    }
  }
  if (head.size() <= 8) return "is too short to be a model; it may be truncated";
  if (!text.starts_with('{') && text.find("\"weight_map\"") != std::string::npos) {
    return "looks like a shard index but is not valid JSON; remove what precedes its first '{'";
  }
  return "is not a model in a known format; " + whatWeRead();
}

}  // namespace quantscope
