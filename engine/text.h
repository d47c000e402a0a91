#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace quantscope {

constexpr std::string_view kWhiteSpace = " \t\r\n";

/// In binary units with about three digits: "512 B", "1.50 KiB", "475 MiB".
std::string formatBytes(std::int64_t bytes);

/// As "768 × 3072", or "scalar".
std::string formatShape(std::span<const std::int64_t> shape);

/// Exactly, in groups of three: "124,439,808".
std::string formatCount(std::int64_t count);

/// With a noun whose plural ends in s: "1 tensor", "1,024 tensors".
std::string formatCount(std::int64_t count, std::string_view noun);

/// With about three digits: "512", "4.10 k", "124 M", "8.03 B".
std::string formatRoughCount(std::int64_t count);

/// Text from a file, made safe to show: control characters, characters that reorder a line and
/// bytes that are not UTF-8 become escapes such as `\x1b`. A line break stays if `keepLines`.
std::string printable(std::string_view text, bool keepLines = false);

/// The terminal columns that UTF-8 text takes. East Asian characters and emoji take two.
int displayWidth(std::string_view text);

/// Text from a file, fit for a message: in quotes, without control characters, and cut if long.
std::string inQuotes(std::string_view text);

/// Changes only A to Z, whatever the locale.
std::string lowerCased(std::string_view text);

/// At most `bytes` of UTF-8 text, without cutting a character in two.
std::string_view shortened(std::string_view text, std::size_t bytes);

std::string_view trimmed(std::string_view text);

/// What lies between any of the `separators`, without the empty parts.
std::vector<std::string_view> partsOf(std::string_view text, std::string_view separators);

/// Removes the decimal number with which `text` starts, if it starts with one that the type holds.
template <typename Number>
std::optional<Number> takeNumber(std::string_view& text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  return number;
}

/// Nothing unless the whole text is such a number.
template <typename Number>
std::optional<Number> parseNumber(std::string_view text) {
  const std::optional<Number> number = takeNumber<Number>(text);
  return text.empty() ? number : std::nullopt;
}

}  // namespace quantscope
