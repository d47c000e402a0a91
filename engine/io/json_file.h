#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <string_view>

namespace quantscope {

/// Reads a JSON file as people save it: UTF-8 or UTF-16, with or without a byte-order mark, with
/// any line ends, and within the limits on size and nesting. Throws FileError.
nlohmann::json loadJson(const std::filesystem::path& path);

/// Parses UTF-8 JSON that lies within `file`. `part` names it in the FileError, as "its header".
nlohmann::json parseJson(std::string_view text, const std::filesystem::path& file,
                         std::string_view part);

/// Compact JSON for a header of `file`. Throws FileError if it could not be read back: for a string
/// that is not UTF-8, or beyond the limit on size.
std::string dumpJson(const nlohmann::json& value, const std::filesystem::path& file);

/// These give JSON text. Bytes that are not UTF-8 become U+FFFD.
std::string jsonTextOf(std::string_view text);
std::string jsonTextOf(std::span<const std::string> list);

}  // namespace quantscope
