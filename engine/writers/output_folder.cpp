#include "engine/writers/output_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "engine/errors.h"
#include "engine/io/checksum.h"
#include "engine/platform/partial_output.h"
#include "engine/writers/folder_record.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

fs::path resolved(const fs::path& path) {
  std::error_code error;
  fs::path full = weakly_canonical(absolute(path, error), error);
  if (error) throw FileError(path, "cannot be written: " + error.message());
  return full.has_filename() ? full : full.parent_path();
}

/// Whether `path` lies in `folder`, or a link leads there.
bool liesIn(const fs::path& path, const fs::path& folder) {
  std::error_code error;
  const fs::path holder = absolute(path, error).parent_path();
  return std::ranges::any_of(std::array{path, holder}, [&](const fs::path& named) {
    const fs::path full = canonical(named, error);
    return !error && std::mismatch(folder.begin(), folder.end(), full.begin(), full.end()).first ==
                         folder.end();
  });
}

}  // namespace

OutputFolder::OutputFolder(fs::path path, bool replace, ProtectedFiles inputs)
    : shownAs_(std::move(path)),
      path_(resolved(shownAs_)),
      replace_(replace),
      inputs_(std::move(inputs)) {
  checkTarget();
  removeStalePartials(path_.parent_path());
  create();
}

OutputFolder::~OutputFolder() {
  if (partial_.empty()) return;
  // Removing a folder waits for a file of it that is being freed, so the open one goes last.
  dropPartial(partial_);
  file_.reset();
  std::error_code ignored;
  remove_all(partial_, ignored);  // On NFS, the open file has kept it.
}

void OutputFolder::fail(int error) const {
  throw FileError(shownAs_, "cannot be written: " + systemMessage(error));
}

bool OutputFolder::checkTarget() const {
  if (!statusOf(path_.parent_path())) {
    if (errno != ENOENT) fail(errno);
    throw FileError(shownAs_,
                    fmt::format("the folder {} does not exist", path_.parent_path().string()));
  }
  std::error_code error;
  const fs::file_status own = symlink_status(path_, error);
  if (error) {
    if (error != std::errc::no_such_file_or_directory) fail(error.value());
    requireUnprotected(path_, inputs_);
    return false;
  }
  if (!is_directory(own)) {
    throw FileError(shownAs_, "is not a folder, as this format needs; choose another name");
  }
  if (std::ranges::any_of(inputs_.files,
                          [&](const fs::path& input) { return liesIn(input, path_); })) {
    throw FileError(shownAs_, "holds the model's own files; choose another name");
  }
  if (isMountPoint(path_) || equivalent(".", path_, error)) {
    throw FileError(shownAs_,
                    "is the working folder or a mount point, which cannot be replaced whole; name "
                    "a new folder within it");
  }
  if (is_empty(path_, error)) return false;
  requireOnlyExported(path_, shownAs_);
  if (!replace_) throw FileError(shownAs_, kOutputExists);
  requireUnchanged(path_, shownAs_, inputs_.files);
  return true;
}

void OutputFolder::create() {
  const auto held = holdPartials();
  std::error_code error;
  // Another export may remove the folder as stale in the moment before it is locked.
  while (!lock_ || !exists(partial_, error)) {
    partial_ = partialNameIn(path_.parent_path());
    if (create_directory(partial_, error); error) fail(error.value());
    lock_ = openForReading(partial_);
    if (const int cause = errno; !lock_ && cause != ENOENT) {
      remove(partial_, error);
      fail(cause);
    }
    lockPartial(lock_);
  }
  // What replaces a private folder is private from the start.
  if (const fs::file_status old = status(path_, error); exists(old)) {
    permissions(partial_, old.permissions() | fs::perms::owner_all, error);
  }
}

void OutputFolder::requireRoom(std::int64_t bytes) const {
  std::error_code error;
  const fs::space_info room = space(partial_, error);
  // Some file systems tell no size.
  if (error || room.capacity == 0 || std::cmp_less_equal(bytes, room.free)) return;
  throw FileError(shownAs_, fmt::format("cannot be written: {} (it needs {} bytes)",
                                        systemMessage(ENOSPC), bytes));
}

OutputFile& OutputFolder::file(const std::string& name) {
  finishFile();
  const auto held = holdPartials();
  const fs::path path = partial_ / name;
  std::error_code error;
  create_directories(path.parent_path(), error);
  if (error) fail(error.value());
  return file_.emplace(path, false, ProtectedFiles(), shownAs_ / name);
}

std::uint32_t OutputFolder::checksumOf(const std::string& name, Task& task) {
  finishFile();
  return crc32Of(partial_ / name, task);
}

const fs::path& OutputFolder::finished() {
  finishFile();
  return partial_;
}

void OutputFolder::finishFile() {
  if (file_) file_->commit();
  file_.reset();
}

/// Leaves the earlier export under the partial name.
void OutputFolder::replaceExport() {
  if (exchangeNames(partial_, path_)) return;
  if (errno != EINVAL && errno != ENOSYS && errno != EOPNOTSUPP) fail(errno);

  // This file system takes two steps. What a kill between them leaves never counts as stale.
  const fs::path aside = fs::path(partial_).replace_extension(".previous");
  if (std::rename(path_.c_str(), aside.c_str()) != 0) fail(errno);
  if (std::rename(partial_.c_str(), path_.c_str()) != 0) {
    const int error = errno;
    if (std::rename(aside.c_str(), path_.c_str()) == 0) fail(error);
    throw FileError(shownAs_, fmt::format("cannot be written: {}; the earlier export is now {}",
                                          systemMessage(error), aside.string()));
  }
  if (std::rename(aside.c_str(), partial_.c_str()) != 0) partial_ = aside;
}

void OutputFolder::commit() {
  finishFile();
  const bool replaces = checkTarget();  // The work may have taken hours.
  const auto held = holdPartials();
  if (replaces) {
    replaceExport();
  } else if (std::rename(partial_.c_str(), path_.c_str()) == 0) {
    partial_.clear();
  } else if (errno == EEXIST || errno == ENOTEMPTY) {
    throw FileError(shownAs_, kOutputExists);
  } else {
    fail(errno);
  }
  syncFolder(path_.parent_path());
}

}  // namespace quantscope
