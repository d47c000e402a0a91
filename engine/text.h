#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace quantscope {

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

}  // namespace quantscope
