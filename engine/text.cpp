#include "engine/text.h"

#include <fmt/format.h>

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
  char32_t code = 0;
  std::size_t length = 1;
  bool valid = false;
};

Character firstCharacter(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return {lead, 1, true};
  const std::size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return {};
  char32_t code = lead & (0x7fU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(text[i]);
    if ((next & 0xc0) != 0x80) return {};
    code = code << 6 | (next & 0x3fU);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  if (overlong || (code >= 0xd800 && code <= 0xdfff) || code > 0x10ffff) return {};
  return {code, length, true};
}

using CodeRange = std::array<char32_t, 2>;

bool within(char32_t code, std::span<const CodeRange> ranges) {
  return std::any_of(ranges.begin(), ranges.end(), [code](const CodeRange& range) {
    return range[0] <= code && code <= range[1];
  });
}

constexpr CodeRange kControls[] = {{0, 0x1f},        {0x7f, 0x9f},     {0x61c, 0x61c},
                                   {0x200e, 0x200f}, {0x2028, 0x202e}, {0x2066, 0x2069}};
constexpr CodeRange kCombining[] = {{0x300, 0x36f}, {0x200b, 0x200d}, {0xfe00, 0xfe0f}};
constexpr CodeRange kWide[] = {{0x1100, 0x115f},   {0x2e80, 0xa4cf},  {0xac00, 0xd7a3},
                               {0xf900, 0xfaff},   {0xff00, 0xff60},  {0xffe0, 0xffe6},
                               {0x1f300, 0x1faff}, {0x20000, 0x3fffd}};

}  // namespace

std::string formatBytes(std::int64_t bytes) {
  static constexpr std::string_view kUnits[] = {" B", " KiB", " MiB", " GiB", " TiB", " PiB"};
  return inUnits(bytes, 1024, kUnits);
}

std::string formatShape(std::span<const std::int64_t> shape) {
  if (shape.empty()) return "scalar";
  std::string text;
  for (const std::int64_t length : shape) {
    if (!text.empty()) text += " × ";
    text += std::to_string(length);
  }
  return text;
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
    if (next.valid && (!within(next.code, kControls) || (keepLines && next.code == '\n'))) {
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
    if (!within(next.code, kCombining)) width += within(next.code, kWide) ? 2 : 1;
    text.remove_prefix(next.length);
  }
  return width;
}

}  // namespace quantscope
