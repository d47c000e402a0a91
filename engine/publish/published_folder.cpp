#include "engine/publish/published_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "engine/analysis/content_key.h"
#include "engine/io/checksum.h"
#include "engine/io/json_file.h"
#include "engine/platform/output_file.h"
#include "engine/platform/partial_output.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

constexpr int kPublishRecordVersion = 1;

struct PublishRecord {
  std::map<std::string, std::string> fingerprints;
  std::vector<PublishedFile> files;
};

PublishRecord recordIn(const fs::path& folder) {
  const fs::path path = folder / kPublishRecordName;
  PublishRecord record;
  if (std::error_code ignored; !exists(symlink_status(path, ignored))) return record;
  const nlohmann::json json = loadJson(path);
  try {
    if (json.at("version") != kPublishRecordVersion) {
      throw FileError(path, "has a version that only a newer Quantscope reads");
    }
    json.at("checksums").get_to(record.fingerprints);
    for (const nlohmann::json& file : json.at("files"))
      record.files.push_back(publishedFileOf(file));
  } catch (const nlohmann::json::exception&) {
    throw FileError(path, "is damaged; publish to another folder");
  }
  // A name that we would not have given may lead out of the folder.
  std::erase_if(record.files, [](const PublishedFile& file) {
    return file.name.empty() || file.name.front() == '.' ||
           file.name.find_first_of("/`|()<> \t\r\n") != std::string::npos;
  });
  return record;
}

void writeWhole(const fs::path& path, std::string_view text) {
  OutputFile file(path, true, {});
  file.reserve(std::ssize(text));
  file.write(0, std::as_bytes(std::span(text)));
  file.commit();
}

void makeFolder(const fs::path& path) {
  if (std::error_code error; !create_directories(path, error) && error) {
    throw FileError(path, "cannot be made a folder: " + error.message());
  }
}

/// A hidden folder for what has no name yet. If its maker is killed, the next one removes it.
class Workshop {
 public:
  explicit Workshop(const fs::path& within) : path_(partialNameIn(within)) {
    if (std::error_code error; !create_directory(path_, error)) {
      throw FileError(within, "cannot be written: " + error.message());
    }
    lock_ = openForReading(path_);
    lockPartial(lock_);
  }
  ~Workshop() {
    std::error_code ignored;
    remove_all(path_, ignored);
  }

  const fs::path& path() const { return path_; }

  /// With the name that the user knows in place of the hidden one.
  FileError shown(const FileError& error) const {
    std::string message = error.what();
    const std::string hidden = path_.filename().string() + '/';
    for (std::size_t at = 0; (at = message.find(hidden)) != std::string::npos;) {
      message.erase(at, hidden.size());
    }
    const std::size_t colon = message.find(": ");
    return {message.substr(0, colon), message.substr(colon + 2)};
  }

 private:
  fs::path path_;
  Descriptor lock_;
};

}  // namespace

std::string fingerprintOf(const fs::path& path, Task& task) {
  Task reading = task.part(0);
  std::error_code error;
  if (!is_directory(path, error)) {
    const std::uint32_t crc32 = crc32Of(path, reading);
    return fmt::format("{:08x}-{}", crc32, file_size(path, error));
  }
  std::set<fs::path> entries;
  for (fs::recursive_directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    entries.insert(*entry);
  }
  if (error) throw FileError(path, "cannot be listed: " + error.message());
  ContentKey key{};
  for (const fs::path& entry : entries) {
    const std::string line = entry.lexically_relative(path).string() + '\n' +
                             (is_regular_file(entry, error) ? fingerprintOf(entry, task) : "");
    key = keyOfBytes(key, std::as_bytes(std::span(line)));
  }
  return fmt::format("{:016x}", key[0]);
}

std::vector<PublishedFile> recordedFilesIn(const fs::path& folder) {
  return recordIn(folder).files;
}

PublishedFolder::PublishedFolder(fs::path path, Task& task) : path_(std::move(path)), task_(task) {
  std::error_code ignored;
  isNew_ = !exists(path_, ignored);
  if (!isNew_ && !is_directory(path_, ignored)) {
    throw FileError(path_, "is a file; name a folder to publish to");
  }
  makeFolder(path_);
  lock_ = openForReading(path_);
  if (!lock_) throw FileError(path_, "cannot be read: " + systemMessage());
  if (!tryLock(lock_) && errno == EWOULDBLOCK) {
    throw FileError(path_, "is being published to by another Quantscope; wait for that one");
  }
  removeStalePartials(path_);
  const Workshop showsThatItCanBeWritten(path_);
  PublishRecord record = recordIn(path_);
  fingerprints_ = std::move(record.fingerprints);
  for (const PublishedFile& file : record.files) files_[file.name] = file;
}

PublishedFolder::~PublishedFolder() {
  std::error_code ignored;
  if (isNew_) fs::remove(path_, ignored);  // It fails unless the folder is empty.
}

PublishedFolder::Owner PublishedFolder::ownerOf(const std::string& name) {
  const fs::path path = path_ / name;
  std::error_code ignored;
  const fs::file_status kind = symlink_status(path, ignored);
  if (!exists(kind)) return Owner::Nobody;
  const std::optional<FileStatus> status = statusOf(path);
  if (!status || !fingerprints_.contains(name) || !(is_regular_file(kind) || is_directory(kind))) {
    return Owner::User;
  }
  if (status->isRegular && verified_[name] == *status) return Owner::Quantscope;
  if (fingerprintOf(path, task_) != fingerprints_.at(name)) return Owner::User;
  verified_[name] = *status;
  return Owner::Quantscope;
}

void PublishedFolder::requireNotTheUsers(const std::string& name) {
  if (ownerOf(name) != Owner::User) return;
  throw FileError(path_ / name,
                  fmt::format("{}, and is never replaced; move it away, or choose another folder",
                              fingerprints_.contains(name) ? "has changed since it was published"
                                                           : "was not published by Quantscope"));
}

std::string PublishedFolder::nameLike(const std::string& name,
                                      const std::function<bool(const fs::path&)>& suits) {
  const std::string extension = fs::path(name).extension();
  std::string other = name;
  for (int number = 2;; ++number) {
    const Owner owner = ownerOf(other);
    if (owner == Owner::Nobody ||
        (owner == Owner::Quantscope && (!suits || suits(path_ / other)))) {
      return other;
    }
    other =
        fmt::format("{}.{}{}", name.substr(0, name.size() - extension.size()), number, extension);
  }
}

const PublishedFile* PublishedFolder::find(const std::string& name) {
  return files_.contains(name) && ownerOf(name) == Owner::Quantscope ? &files_.at(name) : nullptr;
}

std::vector<PublishedFile> PublishedFolder::files() {
  std::vector<PublishedFile> intact;
  for (const auto& [name, file] : files_) {
    if (find(name)) intact.push_back(file);
  }
  std::ranges::stable_sort(intact, {}, &PublishedFile::bytes);
  return intact;
}

void PublishedFolder::add(const std::string& name, const Writer& write) { place(name, write, {}); }

void PublishedFolder::addText(const std::string& name, std::string_view text) {
  add(name, [&](const fs::path& path) { writeWhole(path, text); });
}

void PublishedFolder::addModel(const std::string& name,
                               const std::function<PublishedFile(const fs::path&)>& write) {
  PublishedFile file;
  place(name, [&](const fs::path& path) { file = write(path); }, [&] { files_[name] = file; });
}

void PublishedFolder::place(const std::string& name, const Writer& write,
                            const std::function<void()>& record) {
  const Workshop workshop(path_);
  const fs::path path = path_ / name;
  const fs::path hidden = workshop.path() / path.filename();
  try {
    write(hidden);
  } catch (const FileError& error) {
    throw workshop.shown(error);
  }
  const std::string fingerprint = fingerprintOf(hidden, task_);
  requireNotTheUsers(name);  // They may have made it meanwhile.
  makeFolder(path.parent_path());

  const auto held = holdPartials();
  // The earlier one leaves first, since the new record would make it look like the user's.
  std::error_code error;
  if (exists(path, error)) fs::rename(path, workshop.path() / ".replaced", error);
  if (error) throw FileError(path, "cannot be replaced: " + error.message());
  syncFolder(path.parent_path());
  fingerprints_[name] = fingerprint;
  if (record) record();
  saveRecord();
  fs::rename(hidden, path, error);
  if (error) throw FileError(path, "cannot be written: " + error.message());
  syncFolder(path.parent_path());
  verified_[name] = statusOf(path).value_or(FileStatus());
}

void PublishedFolder::saveRecord() const {
  nlohmann::json json{{"version", kPublishRecordVersion}, {"checksums", fingerprints_}};
  json["files"] = nlohmann::json::array();
  for (const auto& [name, file] : files_) json["files"].push_back(jsonOf(file));
  writeWhole(path_ / kPublishRecordName,
             json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n');
}

}  // namespace quantscope
