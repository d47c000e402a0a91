#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

/// An exported folder lists its own files with their checksums, so that replacing it can never take
/// anything else, nor a file that has been changed since.
namespace quantscope {

constexpr const char* kFolderRecordName = "quantscope_export.json";

struct RecordedFile {
  std::string name;
  std::uint32_t crc32 = 0;
};

/// Its length does not depend on the checksums.
std::string folderRecord(std::string_view format, std::span<const RecordedFile> files);

/// Throws FileError, naming `shownAs`, unless all that `folder` holds is of one export.
void requireOnlyExported(const std::filesystem::path& folder, const std::filesystem::path& shownAs);

/// Throws FileError, naming `shownAs`, if a file of the export in `folder` is no longer as written.
/// Where the record has no checksums, a file must equal its namesake among `sources`,
/// the model's files, or else be no newer than the record.
void requireUnchanged(const std::filesystem::path& folder, const std::filesystem::path& shownAs,
                      std::span<const std::filesystem::path> sources);

}  // namespace quantscope
