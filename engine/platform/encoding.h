#pragma once

#include <optional>
#include <string>

namespace quantscope {

/// The text of a file in UTF-8 or UTF-16, as UTF-8 without a byte-order mark, or nothing for
/// malformed UTF-16. UTF-16 without a mark is recognised if it starts with an ASCII character.
std::optional<std::string> toUtf8(std::string bytes);

}  // namespace quantscope
