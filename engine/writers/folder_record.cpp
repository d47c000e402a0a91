#include "engine/writers/folder_record.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>

#include "engine/errors.h"
#include "engine/io/checksum.h"
#include "engine/io/json_fields.h"
#include "engine/io/json_file.h"
#include "engine/platform/file.h"
#include "engine/readers/shards.h"
#include "engine/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

constexpr int kRecordVersion = 1;
constexpr int kCopyLeeway = 2;  ///< In seconds.

struct FolderRecord {
  std::vector<std::string> files;
  std::vector<std::string> checksums;  ///< One for each file. None in a record of Quantscope 0.1.0.
};

std::string checksumText(std::uint32_t crc32) { return fmt::format("{:08x}", crc32); }

FolderRecord loadFolderRecord(const fs::path& path) {
  const nlohmann::json root = loadJson(path);
  const JsonFields fields(root, path, "the record");
  const std::int64_t version = fields.count("version");
  if (version > kRecordVersion) {
    throw FileError(path, fmt::format("has version {}, which only a newer Quantscope reads; "
                                      "remove the folder yourself, or choose another name",
                                      version));
  }
  FolderRecord record;
  for (const nlohmann::json& name : fields.list("files")) {
    if (!name.is_string()) fields.fail("lists a file without a name");
    record.files.push_back(name.get<std::string>());
  }
  if (!fields.has("crc32")) return record;
  for (const nlohmann::json& checksum : fields.list("crc32")) {
    if (checksum.is_string()) record.checksums.push_back(checksum.get<std::string>());
  }
  if (record.checksums.size() != record.files.size()) fields.fail("lacks a checksum for each file");
  return record;
}

/// With the folders that they lie in.
std::set<fs::path> filesListedIn(const fs::path& record) {
  std::set<fs::path> files{kFolderRecordName};
  for (const std::string& name : loadFolderRecord(record).files) {
    files.insert(name);
    for (fs::path folder = fs::path(name).parent_path(); folder.has_filename();
         folder = folder.parent_path()) {
      files.insert(folder / "");
    }
  }
  return files;
}

/// Copying the folder renews the times of its files in any order, which `leeway` allows for. The
/// time of change shows a file that was moved in with its old date.
bool isNewerThan(const fs::path& file, const fs::path& record, int leeway) {
  const std::optional<FileStatus> own = statusOf(file);
  std::optional<FileStatus> last = statusOf(record);
  if (!own || !last) return true;
  last->modified.seconds += leeway;
  last->changed.seconds += kCopyLeeway;
  return own->modified > last->modified || own->changed > last->changed;
}

/// Quantscope 0.1.0 copied the model's small files exactly, and wrote the record last.
bool mayHaveChanged(const fs::path& folder, const fs::path& name, std::span<const fs::path> sources,
                    Task& task) {
  if (name.native().find(".safetensors") != std::string::npos) {
    return isNewerThan(folder / name, folder / kFolderRecordName, kCopyLeeway);
  }
  bool hasNamesake = false;
  for (const fs::path& source : sources) {
    if (name == "config.json" || source.filename() != name.filename()) continue;
    if (crc32Of(source, task) == crc32Of(folder / name, task)) return false;
    hasNamesake = true;
  }
  return hasNamesake || isNewerThan(folder / name, folder / kFolderRecordName, 0);
}

}  // namespace

std::string folderRecord(std::string_view format, std::span<const RecordedFile> files) {
  FolderRecord record;
  for (const RecordedFile& file : files) {
    record.files.push_back(file.name);
    record.checksums.push_back(checksumText(file.crc32));
  }
  return fmt::format(R"({{"version": {}, "format": {}, "files": {}, "crc32": {}}})"
                     "\n",
                     kRecordVersion, jsonTextOf(format), jsonTextOf(record.files),
                     jsonTextOf(record.checksums));
}

void requireOnlyExported(const fs::path& folder, const fs::path& shownAs) {
  std::error_code error;
  if (!is_regular_file(folder / kFolderRecordName, error)) {
    throw FileError(shownAs,
                    "is a folder that Quantscope did not export, and is never replaced; name a new "
                    "or empty one");
  }
  const std::set<fs::path> listed = filesListedIn(folder / kFolderRecordName);
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    fs::path name = entry->path().lexically_relative(folder);
    if (is_directory(entry->symlink_status(ignored))) name /= "";
    if (listed.contains(name)) continue;
    throw FileError(shownAs, fmt::format("holds {}, which is no part of the export; move that "
                                         "away, or choose another name",
                                         inQuotes(name.string())));
  }
  if (error) throw FileError(shownAs, "cannot be listed: " + error.message());
}

void requireUnchanged(const fs::path& folder, const fs::path& shownAs,
                      std::span<const fs::path> sources) {
  const FolderRecord record = loadFolderRecord(folder / kFolderRecordName);
  const bool isCertain = !record.checksums.empty();
  Task task;
  for (std::size_t i = 0; i < record.files.size(); ++i) {
    const std::string& name = record.files[i];
    const fs::path file = companionPath(folder / kFolderRecordName, name);
    if (std::error_code ignored; !exists(file, ignored)) continue;
    if (isCertain ? checksumText(crc32Of(file, task)) == record.checksums[i]
                  : !mayHaveChanged(folder, name, sources, task)) {
      continue;
    }
    throw FileError(shownAs,
                    fmt::format("holds {}, which {} changed since the export; move that away, or "
                                "choose another name",
                                inQuotes(name), isCertain ? "has been" : "seems to have been"));
  }
}

}  // namespace quantscope
