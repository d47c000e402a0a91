#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace quantscope {

/// The start of a text file in UTF-8 or UTF-16, enough for `tokens` of any usual text, as UTF-8
/// with Unix line ends. Throws FileError if it is empty or no text.
std::string readTextStart(const std::filesystem::path& path, std::int64_t tokens);

}  // namespace quantscope
