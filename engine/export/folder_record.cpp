#include "engine/export/folder_record.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>

#include "engine/errors.h"
#include "engine/io/json_fields.h"
#include "engine/io/json_file.h"
#include "engine/io/text.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

constexpr int kVersion = 1;

/// With the folders that they lie in.
std::set<fs::path> filesListedIn(const fs::path& record) {
  const nlohmann::json root = loadJson(record);
  const JsonFields fields(root, record, "the record");
  if (const std::int64_t version = fields.count("version"); version > kVersion) {
    throw FileError(record, fmt::format("has version {}, which only a newer Quantscope reads; "
                                        "remove the folder yourself, or choose another name",
                                        version));
  }
  std::set<fs::path> files{kFolderRecordName};
  for (const nlohmann::json& name : fields.list("files")) {
    if (!name.is_string()) fields.fail("lists a file without a name");
    const fs::path file = name.get<std::string>();
    files.insert({file, file.parent_path() / ""});
  }
  return files;
}

}  // namespace

std::string folderRecord(std::string_view format, std::span<const std::string> files) {
  return fmt::format(R"({{"version": {}, "format": {}, "files": {}}})"
                     "\n",
                     kVersion, jsonTextOf(format), jsonTextOf(files));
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

}  // namespace quantscope
