#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace quantscope {

/// No tokenizer comes near this on average.
constexpr std::int64_t kMostBytesInAToken = 64;

/// The start of a text file in UTF-8 or UTF-16, enough for `tokens` of any usual text, as UTF-8
/// with Unix line ends. Throws FileError if it is empty or no text.
std::string readTextStart(const std::filesystem::path& path, std::int64_t tokens);

/// Whether writing `output` would replace `input`, a file in it, or a folder that holds it, under
/// any name.
bool wouldReplace(const std::filesystem::path& output, const std::filesystem::path& input);

}  // namespace quantscope
