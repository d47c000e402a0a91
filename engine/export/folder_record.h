#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

/// An exported folder lists its own files, so that replacing it can never take anything else.
namespace quantscope {

constexpr const char* kFolderRecordName = "quantscope_export.json";

std::string folderRecord(std::string_view format, std::span<const std::string> files);

/// Throws FileError, naming `shownAs`, unless all that `folder` holds is of one export.
void requireOnlyExported(const std::filesystem::path& folder, const std::filesystem::path& shownAs);

}  // namespace quantscope
