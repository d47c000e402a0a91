#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace quantscope {

/// The text of a file in UTF-8 or UTF-16, as UTF-8 without a byte-order mark, or nothing for
/// malformed UTF-16. UTF-16 without a mark is recognised if it starts with an ASCII character.
std::optional<std::string> toUtf8(std::string bytes);

/// Text from a file, fit for a message: in quotes, without control characters, and cut if long.
std::string inQuotes(std::string_view text);

/// Changes only A to Z, whatever the locale.
std::string lowerCased(std::string_view text);

/// At most `bytes` of UTF-8 text, without cutting a character in two.
std::string_view shortened(std::string_view text, std::size_t bytes);

}  // namespace quantscope
