#include "engine/platform/encoding.h"

#include <iconv.h>

#include <cstdint>
#include <string_view>

namespace quantscope {
namespace {

std::optional<std::string> convert(std::string& bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) return std::nullopt;
  std::string text(bytes.size() / 2 * 3, '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t inLeft = bytes.size();
  std::size_t outLeft = text.size();
  iconv(converter, &in, &inLeft, &out, &outLeft);
  iconv_close(converter);
  if (inLeft != 0) return std::nullopt;
  text.resize(text.size() - outLeft);
  return text;
}

const char* utf16EncodingOf(std::string_view bytes) {
  if (bytes.size() < 2) return nullptr;
  if (bytes.starts_with("\xFF\xFE") || (bytes[0] != 0 && bytes[1] == 0)) return "UTF-16LE";
  if (bytes.starts_with("\xFE\xFF") || (bytes[0] == 0 && bytes[1] != 0)) return "UTF-16BE";
  return nullptr;
}

}  // namespace

std::optional<std::string> toUtf8(std::string bytes) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const char* encoding = utf16EncodingOf(bytes);
  std::optional<std::string> text =
      encoding != nullptr ? convert(bytes, encoding) : std::move(bytes);
  if (text && text->starts_with(kByteOrderMark)) text->erase(0, kByteOrderMark.size());
  return text;
}

}  // namespace quantscope
