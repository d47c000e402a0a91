#pragma once

#include <filesystem>
#include <string_view>

namespace quantscope {

/// Throws FileError if the extension of `path` promises something other than what `format` writes:
/// a file with the extension `written`, or a folder where that is empty.
void requireFittingName(const std::filesystem::path& path, std::string_view format,
                        std::string_view written);

}  // namespace quantscope
