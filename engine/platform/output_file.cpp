#include "engine/platform/output_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "engine/errors.h"
#include "engine/platform/partial_output.h"
#include "engine/platform/write_behind.h"
#include "kernels/platform/stop_point.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kNewFileMode = 0666;

/// Writes of this size start on their way to the disk at once.
constexpr std::int64_t kEagerBytes = std::int64_t{1} << 18;

/// So much is written or synced between stop points.
constexpr std::int64_t kStepBytes = std::int64_t{1} << 24;

std::string procPathOf(const Descriptor& file) {
  return fmt::format("/proc/self/fd/{}", file.get());
}

/// Not even a signal ends an fsync, so a large file is waited for piece by piece. Sets `errno`.
bool syncInSteps(const Descriptor& file, std::int64_t size) {
  constexpr int kWait =
      SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
  for (std::int64_t at = 0; at + kStepBytes < size; at += kStepBytes) {
    stopPoint();
    ::sync_file_range(file.get(), at + kStepBytes, kStepBytes,
                      SYNC_FILE_RANGE_WRITE);  // The disk goes on.
    if (::sync_file_range(file.get(), at, kStepBytes, kWait) == 0) continue;
    if (errno == ENOSYS || errno == EINVAL || errno == EOPNOTSUPP || errno == EPERM) break;
    return false;  // A failed write is reported only once.
  }
  return ::fsync(file.get()) == 0;
}

}  // namespace

void requireUnprotected(const fs::path& path, const ProtectedFiles& inputs) {
  for (const fs::path& input : inputs.files) {
    if (std::error_code ignored; equivalent(input, path, ignored)) {
      throw FileError(path, "is one of the model's own files; choose another name");
    }
  }
  const std::string reason = inputs.objection ? inputs.objection(path) : "";
  if (!reason.empty()) throw FileError(path, reason);
}

OutputFile::OutputFile(fs::path path, bool replace, ProtectedFiles inputs, fs::path shownAs)
    : path_(std::move(path)),
      shownAs_(shownAs.empty() ? path_ : std::move(shownAs)),
      folder_(path_.has_parent_path() ? path_.parent_path() : "."),
      replace_(replace),
      inputs_(std::move(inputs)) {
  checkTarget();
  removeStalePartials(folder_);
  create();
  lockPartial(file_);
}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
  file_ = Descriptor();  // Before `behind_`, which passes the last close on.
}

void OutputFile::fail(int error) const {
  const bool full = error == ENOSPC || error == EDQUOT || error == EFBIG;
  const std::string need = full && size_ > 0 ? fmt::format(" (it needs {} bytes)", size_) : "";
  throw FileError(shownAs_, fmt::format("cannot be written: {}{}", systemMessage(error), need));
}

void OutputFile::checkTarget() const {
  std::error_code error;
  const fs::file_status target = status(path_, error);
  if (is_directory(target) || !path_.has_filename()) {
    throw FileError(path_, "is a folder; give the name of a file");
  }
  if (status(folder_, error).type() == fs::file_type::not_found) {
    throw FileError(path_, fmt::format("the folder {} does not exist", folder_.string()));
  }
  requireUnprotected(path_, inputs_);
  if (!exists(symlink_status(path_, error))) {
    if (error != std::errc::no_such_file_or_directory) fail(error.value());
    return;
  }
  if (exists(target) && !is_regular_file(target)) {
    throw FileError(path_, "is a pipe or a device; give the name of a file");
  }
  if (!replace_) throw FileError(path_, kOutputExists);
}

void OutputFile::create() {
  // A file without a name leaves nothing behind even if the program is killed.
  file_ = Descriptor(::open(folder_.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kNewFileMode));
  if (file_ && ::access(procPathOf(file_).c_str(), F_OK) == 0) return;

  const auto held = holdPartials();
  fs::path name = partialNameIn(folder_);
  const int number = ::open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kNewFileMode);
  if (number < 0) fail(errno);
  file_ = Descriptor(number);
  temporary_ = std::move(name);
}

void OutputFile::setPermissions(fs::perms permissions) {
  // A file system without modes, such as FAT, refuses.
  ::fchmod(file_.get(), static_cast<mode_t>(permissions & fs::perms::all));
}

void OutputFile::reserve(std::int64_t bytes) {
  size_ = bytes;
  // Growing past this limit would end the process with SIGXFSZ.
  rlimit limit{};
  if (::getrlimit(RLIMIT_FSIZE, &limit) == 0 && std::cmp_greater(bytes, limit.rlim_cur)) {
    fail(EFBIG);
  }
  if (::ftruncate(file_.get(), bytes) != 0) fail(errno);
  // Not every file system can claim space; the writes then find out.
  if (::fallocate(file_.get(), 0, 0, bytes) != 0 && (errno == ENOSPC || errno == EDQUOT)) {
    fail(errno);
  }
}

void OutputFile::write(std::int64_t offset, std::span<const std::byte> bytes) {
  const std::int64_t size = std::ssize(bytes);
  if (offset < 0 || size > size_ - offset) throw std::out_of_range("write beyond the planned size");
  if (size > kStepBytes) {
    for (std::int64_t done = 0; done < size; done += kStepBytes) {
      stopPoint();
      write(offset + done, bytes.subspan(done, std::min(kStepBytes, size - done)));
    }
    return;
  }
  if (!writeAt(file_, offset, bytes)) fail(errno);
  if (size < kEagerBytes) return;
  try {
    if (!behind_) behind_ = std::make_unique<WriteBehind>(file_);
  } catch (const std::system_error&) {
    return;  // With no thread to be had, the final sync does it all.
  }
  behind_->send({offset, offset + size});
}

ByteSink OutputFile::writerAt(std::int64_t offset) {
  return [this, offset](std::span<const std::byte> bytes) mutable {
    write(offset, bytes);
    offset += std::ssize(bytes);
  };
}

fs::path OutputFile::pathForChild() const {
  if (!temporary_.empty()) return absolute(temporary_);
  return fmt::format("/proc/{}/fd/{}", ::getpid(), file_.get());
}

void OutputFile::takeName() {
  if (!replace_) {
    if (::renameat2(AT_FDCWD, temporary_.c_str(), AT_FDCWD, path_.c_str(), RENAME_NOREPLACE) == 0) {
      return;
    }
    if (errno == EEXIST) throw FileError(path_, kOutputExists);
    // A file system without that flag has to rely on the check just made.
    if (errno != EINVAL && errno != ENOSYS) fail(errno);
  }
  if (::rename(temporary_.c_str(), path_.c_str()) != 0) fail(errno);
}

void OutputFile::commit() {
  // A private file stays private when it is replaced.
  std::error_code ignored;
  if (const fs::file_status old = status(path_, ignored); exists(old))
    setPermissions(old.permissions());
  if (!syncInSteps(file_, size_)) fail(errno);
  checkTarget();  // The work may have taken hours.
  auto held = holdPartials();
  if (temporary_.empty()) {
    fs::path name = partialNameIn(folder_);
    const std::string self = procPathOf(file_);
    if (::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      fail(errno);
    }
    temporary_ = std::move(name);
  }
  takeName();
  temporary_.clear();
  held.unlock();
  syncFolder(folder_);
}

}  // namespace quantscope
