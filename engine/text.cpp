#include "engine/text.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace quantscope {
namespace {

std::string inUnits(std::int64_t amount, double step, std::span<const std::string_view> units) {
  auto value = static_cast<double>(amount);
  std::size_t unit = 0;
  while (std::round(std::abs(value)) >= step && unit + 1 < units.size()) {
    value /= step;
    ++unit;
  }
  const double size = std::abs(value);
  const int decimals = unit == 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f}{}", value, decimals, units[unit]);
}

struct Character {
  utf8proc_int32_t code = -1;  ///< Negative for a byte that is not UTF-8.
  std::size_t length = 1;
};

Character firstCharacter(std::string_view text) {
  Character first;
  const utf8proc_ssize_t length = utf8proc_iterate(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &first.code);
  return length > 0 ? Character{first.code, static_cast<std::size_t>(length)} : Character();
}

/// Unicode's controls, its separators of lines and paragraphs, and its Bidi_Control characters,
/// which are the invisible format characters that have a direction.
bool isControl(utf8proc_int32_t code) {
  const utf8proc_property_t& property = *utf8proc_get_property(code);
  if (property.category == UTF8PROC_CATEGORY_CF) {
    return property.ignorable && property.bidi_class != UTF8PROC_BIDI_CLASS_BN;
  }
  return property.category == UTF8PROC_CATEGORY_CC || property.category == UTF8PROC_CATEGORY_ZL ||
         property.category == UTF8PROC_CATEGORY_ZP;
}

}  // namespace

std::string formatBytes(std::int64_t bytes) {
  static constexpr std::string_view kUnits[] = {" B", " KiB", " MiB", " GiB", " TiB", " PiB"};
  return inUnits(bytes, 1024, kUnits);
}

std::string formatShape(std::span<const std::int64_t> shape) {
  return shape.empty() ? "scalar" : fmt::to_string(fmt::join(shape, " × "));
}

std::string formatCount(std::int64_t count) {
  std::string text = std::to_string(count);
  const std::size_t sign = count < 0 ? 1 : 0;
  for (std::size_t end = text.size(); end > sign + 3; end -= 3) text.insert(end - 3, 1, ',');
  return text;
}

std::string formatCount(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", formatCount(count), noun, count == 1 ? "" : "s");
}

std::string formatRoughCount(std::int64_t count) {
  static constexpr std::string_view kUnits[] = {"", " k", " M", " B", " T"};
  return inUnits(count, 1000, kUnits);
}

std::string printable(std::string_view text, bool keepLines) {
  std::string safe;
  while (!text.empty()) {
    const Character next = firstCharacter(text);
    const std::string_view bytes = text.substr(0, next.length);
    if (next.code >= 0 && (!isControl(next.code) || (keepLines && next.code == '\n'))) {
      safe += bytes;
    } else {
      for (const char byte : bytes) {
        safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
      }
    }
    text.remove_prefix(next.length);
  }
  return safe;
}

int displayWidth(std::string_view text) {
  int width = 0;
  while (!text.empty()) {
    const Character next = firstCharacter(text);
    width += next.code < 0 ? 1 : utf8proc_charwidth(next.code);
    text.remove_prefix(next.length);
  }
  return width;
}

std::string lowerCased(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string_view shortened(std::string_view text, std::size_t bytes) {
  if (text.size() <= bytes) return text;
  std::size_t end = 0;
  for (std::size_t next = 0; next <= bytes; next += firstCharacter(text.substr(next)).length) {
    end = next;
  }
  return text.substr(0, end);
}

std::string inQuotes(std::string_view text) {
  const std::string_view shown = shortened(text, 200);
  std::string result = "'";
  for (const char c : shown) result += static_cast<unsigned char>(c) < 0x20 || c == 0x7F ? '?' : c;
  return result + (shown.size() < text.size() ? "...'" : "'");
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kWhiteSpace)));
  return text.substr(0, text.find_last_not_of(kWhiteSpace) + 1);
}

std::vector<std::string_view> partsOf(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  // It runs on every tensor's name, and find_first_of would call memchr for each byte.
  std::array<bool, 256> separates{};
  for (const unsigned char separator : separators) separates[separator] = true;
  for (std::size_t start = 0, at = 0; at <= text.size(); ++at) {
    if (at < text.size() && !separates[static_cast<unsigned char>(text[at])]) continue;
    if (at > start) parts.push_back(text.substr(start, at - start));
    start = at + 1;
  }
  return parts;
}

}  // namespace quantscope
